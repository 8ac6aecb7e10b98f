"""`opmatrix check`: one model on every version, and the nodes at fault."""
