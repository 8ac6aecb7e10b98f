"""Loads a model from its files and saves it, with its weights and its shapes."""
