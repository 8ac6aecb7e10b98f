"""The reports of a whole run."""
