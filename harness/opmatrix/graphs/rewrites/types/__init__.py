"""Rewrites for integers and booleans, which many chips can't compute in."""
