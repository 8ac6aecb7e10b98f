"""`opmatrix limits`: the values of a parameter at which a result changes."""
