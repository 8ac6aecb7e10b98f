"""`opmatrix fix`: a model that means the same and that the toolchain takes."""
