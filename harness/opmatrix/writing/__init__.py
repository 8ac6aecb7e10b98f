"""Writes a command's files: all of them or none, and never over the user's own."""
