"""Random masks for a scene's furniture, clutter, seats, prints and gaps."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from rmvit.training.synthesis.distributions import sample_log_uniform
from rmvit.training.synthesis.upload import upload_values


class Superellipse(NamedTuple):
    """A shape centered on (x, y): an ellipse at exponent 2, nearly a rectangle at 16.

    Lengths, and each `box` ([[left, top], [right, bottom]]), are fractions of the frame's sides.
    """

    x: float
    y: float
    tilt: float  # tangent of the rotation angle
    exponent: float
    radius_x: float
    radius_y: float

    @classmethod
    def sample_furniture(cls, rng: Generator) -> Self:
        """Sample an occluder on the frame's bottom edge, such as a desk, a laptop or a post."""
        radius_x = sample_log_uniform(rng, 0.02, 0.9)
        radius_y = rng.uniform(0.1, min(1.0, 0.1 + 0.15 / radius_x**0.6))
        x, tilt = rng.random(), rng.normal(0, 0.15)
        return cls(x, 1, tilt, int(rng.choice([2, 4, 16])), radius_x, radius_y)

    @classmethod
    def sample_clutter(cls, rng: Generator) -> Self:
        """Sample an object anywhere in the frame, such as a chair back, a cushion or a poster."""
        radius_x, radius_y = (sample_log_uniform(rng, 0.06, 0.4) for _ in range(2))
        x, y = rng.uniform([0.15, 0.25], [0.85, 0.9])
        return cls(x, y, rng.normal(0, 0.3), int(rng.choice([2, 3, 4, 16])), radius_x, radius_y)

    @classmethod
    def sample_seat(cls, rng: Generator, box: np.ndarray) -> Self:
        """Sample a chair back that is visible on both sides of the person in `box`."""
        (left, top), (width, height) = box[0], box[1] - box[0]
        seat_top, seat_bottom = top + height * rng.uniform([0.05, 0.8], [0.55, 1.2])
        x, radius_x = left + width * rng.normal(0.5, 0.1), width * rng.uniform(0.35, 0.8)
        tilt, exponent = rng.normal(0, 0.08), int(rng.choice([3, 4, 8]))
        return cls(
            x, (seat_top + seat_bottom) / 2, tilt, exponent, radius_x, (seat_bottom - seat_top) / 2
        )

    @classmethod
    def sample_print(cls, rng: Generator, box: np.ndarray) -> Self:
        """Sample a badge or a shirt print on the torso of the person in `box`."""
        x, y = box[0] + (box[1] - box[0]) * rng.uniform([0.25, 0.45], [0.75, 0.95])
        radius_x, radius_y = (box[1] - box[0]) * [
            sample_log_uniform(rng, 0.06, 0.2) for _ in range(2)
        ]
        return cls(x, y, rng.normal(0, 0.15), int(rng.choice([2, 2, 4, 16])), radius_x, radius_y)

    @classmethod
    def sample_gap(cls, rng: Generator) -> Self:
        """Sample a gap between the legs or beside an arm, in fractions of the person's box."""
        tilt, exponent = rng.normal(0, 0.2), rng.uniform(1.1, 3)
        if rng.random() < 0.5:
            radius_x, radius_y = sample_log_uniform(rng, 0.05, 0.25), rng.uniform(0.1, 0.3)
            return cls(rng.uniform(0.3, 0.7), 1, tilt, exponent, radius_x, radius_y)
        x, y = rng.uniform([0.1, 0.55], [0.9, 0.9])
        radius_x, radius_y = sample_log_uniform(rng, 0.02, 0.1), sample_log_uniform(rng, 0.04, 0.15)
        return cls(x, y, tilt, exponent, radius_x, radius_y)


def rasterize_shapes(shapes: Sequence[Superellipse], reference: Tensor) -> Tensor:
    """Return antialiased masks from 0 to 1, (shapes, 1, 1, H, W), at the size of `reference`."""
    height, width = reference.shape[-2:]
    parameters = upload_values(np.transpose(shapes), reference)
    x, y, tilt, exponent, radius_x, radius_y = parameters.view(6, -1, 1, 1, 1, 1)
    rows, columns = (
        torch.linspace(0, 1, side, device=reference.device) for side in (height, width)
    )
    x, y = columns - x, rows[:, None] - y
    u, v = (x + tilt * y).abs() / radius_x, (y - tilt * x).abs() / radius_y
    distance = (u.clamp(max=9) ** exponent + v.clamp(max=9) ** exponent) ** (1 / exponent)
    radius_pixels = torch.minimum(radius_x * width, radius_y * height)
    return ((1 - distance) * radius_pixels + 0.5).clamp(0, 1)
