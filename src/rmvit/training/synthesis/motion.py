"""Motion augmentation: a layer's pose in the frame, its affine trajectory and its timeline.

Points are (x, y). A bounding box is [[left, top], [right, bottom]], in source pixels.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from rmvit.core.geometry import Size
from rmvit.training.synthesis.distributions import sample_log_uniform


@dataclass(frozen=True)
class Pose:
    center: np.ndarray  # the source point that maps to the center of the frame
    stride: float  # source pixels per frame pixel


def _to_xy(size: Size) -> np.ndarray:
    return np.array([size.width, size.height], float)


def find_bounding_box(alpha: np.ndarray) -> np.ndarray | None:
    """Return the foreground's box in uint8 `alpha` (H, W), to within 4 pixels, or None if empty."""
    is_opaque = alpha[::4, ::4] > 127
    columns, rows = (np.flatnonzero(is_opaque.any(axis)) for axis in (0, 1))
    if not len(rows):
        return None
    return np.array([[columns[0], rows[0]], [columns[-1] + 1, rows[-1] + 1]]) * 4.0


def sample_crop_pose(
    rng: Generator,
    source_size: Size,
    box: np.ndarray | None,
    frame_size: Size,
    view: tuple[float, float],
) -> Pose:
    """Sample a crop of the source, centered near `box` with probability 0.5.

    `view` is the range of sqrt(crop area / source area).
    """
    source = _to_xy(source_size)
    stride = sample_log_uniform(rng, *view) * math.sqrt(source.prod() / math.prod(frame_size))
    radius = _to_xy(frame_size) * stride / 2
    low, high = np.minimum(radius, source - radius), np.maximum(radius, source - radius)
    center = rng.uniform(low, high)
    if rng.random() < 0.5 and box is not None:
        center = np.clip(rng.uniform(box[0], box[1]) + rng.normal(0, radius / 3), low, high)
    return Pose(center, stride)


def sample_person_pose(
    rng: Generator,
    source_size: Size,
    box: np.ndarray | None,
    frame_size: Size,
    view: tuple[float, float],
    scale: tuple[float, float],
) -> Pose:
    """Sample a position anywhere in the frame and a relative size in the range `scale`.

    Source borders that truncate the person usually stay outside the frame.
    """
    if box is None:
        return sample_crop_pose(rng, source_size, box, frame_size, view)
    source, frame = _to_xy(source_size), _to_xy(frame_size)
    is_min_truncated, is_max_truncated = box[0] <= 4, box[1] >= source - 4
    relative_size = math.sqrt((box[1] - box[0]).prod() / frame.prod())
    stride = relative_size * view[1] / sample_log_uniform(rng, *scale)
    if rng.random() < 0.8:
        for axis in np.flatnonzero(is_min_truncated & is_max_truncated):
            stride = min(stride, source[axis] / frame[axis])
    radius = frame * stride / 2
    center = box.mean(0) + radius * rng.uniform([-1.0, -0.7], [1.0, 0.3])
    if rng.random() < 0.9:
        center = np.where(is_min_truncated, np.maximum(center, radius * 1.05), center)
        center = np.where(is_max_truncated, np.minimum(center, source - radius * 1.05), center)
    return Pose(center, stride)


def sample_garment_pose(
    rng: Generator, source_size: Size, frame_size: Size, view: tuple[float, float]
) -> Pose:
    """Sample a pose that shows a garment's top edge, so that it cannot be a truncated person."""
    source, frame = _to_xy(source_size), _to_xy(frame_size)
    stride = math.sqrt(source.prod() / frame.prod()) * view[1] / sample_log_uniform(rng, 0.5, 1.3)
    radius = frame * stride / 2
    return Pose(source * [0.5, 0.28] + radius * rng.uniform([-0.8, 0.3], [0.8, 0.8]), stride)


class Timeline:
    """A layer's random playback: start, speed, direction and pause. Times are in frames, (T,)."""

    def __init__(self, rng: Generator) -> None:
        self.start = rng.uniform(0, 1e5)
        self.speed = rng.choice([0.5, 1, 1, 1, 2, 3, 5]) * rng.choice([-1, 1])
        self.pause_start = rng.uniform(0, 20)
        self.pause_duration = rng.uniform(1, 15) if rng.random() < 0.2 else 0.0

    def subtract_pause(self, times: np.ndarray) -> np.ndarray:
        """Return the playback time elapsed at each of the scene's `times`."""
        return times - np.clip(times - self.pause_start, 0, self.pause_duration)

    def get_frame_indices(self, times: np.ndarray, frame_count: int) -> list[int]:
        """Return the frame index at each of `times`, for a clip in a ping-pong loop."""
        period = max(1, 2 * frame_count - 2)
        phase = np.floor(self.start + self.speed * self.subtract_pause(times)).astype(int) % period
        return [int(index) for index in np.minimum(phase, period - phase)]


class Trajectory:
    """A random sinusoidal affine motion around `pose`, scaled by `amplitude` (0 for static)."""

    def __init__(self, rng: Generator, pose: Pose, frame_size: Size, amplitude: float) -> None:
        self.pose, self.frame_size = pose, frame_size
        # Translation in x and y, log scale, rotation, shear, log aspect ratio.
        limits = np.array([0.1, 0.1, 0.1, math.radians(10), math.radians(5), 0.05])
        self.offsets = rng.uniform(-limits, limits) * [0, 0, 0, 1, 1, 3] * (rng.random() < 0.7)
        if rng.random() < 0.1:
            self.offsets[3] = rng.normal(0, math.radians(30))
        self.amplitudes = rng.uniform(-limits, limits) * ([amplitude] * 2 + [min(amplitude, 1)] * 4)
        self.flip_sign = rng.choice([-1, 1])
        self.angular_frequency = math.pi / sample_log_uniform(rng, 6, 40)  # radians per frame
        self.phase = rng.uniform(0, 2 * math.pi)

    def compute_matrices(self, times: np.ndarray, source_size: Size) -> np.ndarray:
        """Return affine matrices, (T, 2, 3), from frame to source coordinates, both in -1..1."""
        wave = np.sin(self.phase + self.angular_frequency * times) - math.sin(self.phase)
        x, y, scale, angle, shear, aspect = (self.offsets + self.amplitudes * wave[:, None]).T
        scale_x, scale_y = np.exp(scale + aspect) * self.flip_sign, np.exp(scale - aspect)
        linear = np.array(
            [
                [np.cos(angle) * scale_x, -np.sin(angle + shear) * scale_y],
                [np.sin(angle) * scale_x, np.cos(angle + shear) * scale_y],
            ]
        ).transpose(2, 0, 1)
        window = _to_xy(self.frame_size) * self.pose.stride
        center = self.pose.center + np.stack([x, y], 1) * window
        matrices = np.concatenate([linear * window / 2, center[..., None]], 2)
        matrices /= _to_xy(source_size)[:, None] / 2
        matrices[..., 2] -= 1
        return matrices

    def project_box(self, box: np.ndarray, source_size: Size) -> np.ndarray:
        """Return the bounding box of `box` at time 0, as fractions of the frame's sides."""
        (matrix,) = self.compute_matrices(np.zeros(1), source_size)
        corners = np.array(list(itertools.product(*box.T))) * 2 / _to_xy(source_size) - 1
        projected = (np.linalg.solve(matrix[:, :2], (corners - matrix[:, 2]).T) + 1) / 2
        return np.stack([projected.min(1), projected.max(1)])
