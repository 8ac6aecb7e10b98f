"""The searches, one package each. All try models through the evaluator, and return data."""
