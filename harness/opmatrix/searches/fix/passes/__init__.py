"""Each file has a `run(focus)`, which offers the search candidates against one column's fault."""
