"""Rewrites that keep a model's meaning, one to a file. `contract.py` says what one is."""
