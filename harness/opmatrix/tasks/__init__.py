"""What a model is for: decisions from its outputs, and their score against labels."""
