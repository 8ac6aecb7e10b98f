"""The reports of `fix`, `fuzz` and `limits`."""
