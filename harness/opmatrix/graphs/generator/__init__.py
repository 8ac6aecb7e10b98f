"""Makes small valid graphs that nobody wrote by hand."""
