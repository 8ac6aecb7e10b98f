"""`check`, `fix` and `reduce` as functions. The commands parse, call these and print."""
