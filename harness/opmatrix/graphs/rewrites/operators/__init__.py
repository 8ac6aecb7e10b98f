"""Rewrites that give the same value by other operators."""
