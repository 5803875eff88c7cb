"""Reads and writes images, video and audio. Only this package uses PyAV, and only for video."""
