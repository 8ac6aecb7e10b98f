"""The reports of `check` on one model."""
