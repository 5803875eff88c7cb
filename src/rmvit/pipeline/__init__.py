"""Connects decoding, matte estimation and compositing."""
