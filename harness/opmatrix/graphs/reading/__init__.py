"""Reads what a model is made of, and changes nothing."""
