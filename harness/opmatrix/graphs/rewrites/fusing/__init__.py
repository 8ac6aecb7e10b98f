"""Rewrites that join a spelled-out function into one operator, or spell one out."""
