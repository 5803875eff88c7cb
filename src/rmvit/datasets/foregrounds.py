"""Reads clips as RGBA, and estimates foreground colors for datasets that have none."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rmvit.core.atomic_write import write_atomically
from rmvit.core.errors import InputError
from rmvit.core.geometry import Size
from rmvit.core.image_codec import encode_image, read_image
from rmvit.datasets.clip import Clip


def _estimate_foreground(image: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    from pymatting import estimate_foreground_ml

    return np.rint(estimate_foreground_ml(image / 255, alpha / 255) * 255).astype(np.uint8)


def _get_foreground(image: np.ndarray, alpha: np.ndarray, cache: Path | None) -> np.ndarray:
    """Return `image` with the background's color removed from its non-opaque pixels."""
    if cache is None:
        colors = _estimate_foreground(image, alpha)
    else:
        path = cache / f"{hashlib.sha256(image.tobytes() + alpha.tobytes()).hexdigest()[:32]}.jpg"
        if not path.exists():
            write_atomically(path, encode_image(_estimate_foreground(image, alpha), ".jpg", 95))
        colors = read_image(path)
    return np.where(alpha[..., None] == 255, image, colors)


def read_rgba(
    clip: Clip, indices: Sequence[int], cutout: bool = False, cache: Path | None = None
) -> list[np.ndarray]:
    """Read frames with straight alpha. A clip without an alpha track has alpha 0.

    Args:
        clip: The clip to read.
        indices: Strictly increasing frame indices.
        cutout: Whether RGB is the foreground color, estimated if the clip has no such track,
            instead of the image.
        cache: Directory in which estimated foregrounds are cached, keyed by content.

    Returns:
        One uint8 array of shape (height, width, 4) per index.
    """
    images = ((cutout and clip.foreground) or clip.image).read(indices)
    if clip.alpha is None:
        return [np.dstack([image, np.zeros_like(image[..., 0])]) for image in images]
    frames = []
    for image, alpha in zip(images, clip.alpha.read(indices), strict=True):
        if (size := Size.from_array(image)) != alpha.shape:
            raise InputError(f"{clip.name} is {size}, but its matte is {Size.from_array(alpha)}")
        if cutout and clip.foreground is None:
            image = _get_foreground(image, alpha, cache)
        frames.append(np.dstack([image, alpha]))
    return frames
