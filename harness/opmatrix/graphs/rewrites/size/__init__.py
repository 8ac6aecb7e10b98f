"""Rewrites for an operator that is past a limit of size."""
