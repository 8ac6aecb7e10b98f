"""Rewrites that keep the arithmetic, and change ranks, axes or the order of operands."""
