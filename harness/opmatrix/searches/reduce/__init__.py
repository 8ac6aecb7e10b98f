"""`opmatrix reduce`: the smallest model with the same fault."""
