"""Measures the speed and memory of rmvit, and of the RVM baseline in the same run."""
