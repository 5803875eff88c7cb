"""Matte estimation: the estimator interface, its causal implementation, and `Matter`."""
