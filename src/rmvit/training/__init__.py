"""Training: recipes, data synthesis, losses and the loop. Requires the `train` extra."""
