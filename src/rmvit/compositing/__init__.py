"""Composites a frame over a background, given its low-resolution matte. Performs no I/O."""
