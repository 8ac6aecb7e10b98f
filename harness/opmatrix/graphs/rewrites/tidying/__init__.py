"""Rewrites that take out what a compiler need not see."""
