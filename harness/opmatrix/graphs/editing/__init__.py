"""Makes other models from one: cuts, divisions, taps and rounded forms."""
