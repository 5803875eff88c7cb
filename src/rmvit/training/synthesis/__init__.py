"""Generates augmented training batches on the training device."""
