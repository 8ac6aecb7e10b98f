"""Reads a model's inputs from the user's data, or makes them up."""
