"""Other forms of operators on single values, and of reductions."""
