"""Builds a test set of labeled people over backgrounds, in VideoMatte240K's test layout."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from rmvit.core.atomic_write import create_directory_atomically, write_atomically
from rmvit.core.errors import OptionError
from rmvit.core.geometry import Size
from rmvit.core.image_codec import encode_image
from rmvit.datasets.clip import CHUNK_FRAME_COUNT, Clip
from rmvit.datasets.foregrounds import read_rgba

DRIFT_PERIOD = 90  # frames
DRIFT_AMPLITUDE = 0.06  # as a fraction of the frame size


def warp_layer(
    image: np.ndarray, size: Size, zoom: float, shift: np.ndarray, align_bottom: bool
) -> np.ndarray:
    """Scale and translate an image into a frame.

    Args:
        image: uint8 (h, w, C).
        size: The frame size.
        zoom: The scale factor.
        shift: The x and y offset, as fractions of the frame size.
        align_bottom: Align to the bottom edge and pad with zeros; otherwise center and reflect.

    Returns:
        uint8 (*size, C).
    """
    if zoom < 1:
        image, zoom = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), 1
    size_xy = size[::-1]
    margin = np.array(size_xy) - zoom * np.array(image.shape[1::-1])
    x, y = margin * (0.5, 1 if align_bottom else 0.5) + shift * size_xy + (zoom - 1) / 2
    border = cv2.BORDER_CONSTANT if align_bottom else cv2.BORDER_REFLECT
    matrix = np.array([[zoom, 0, x], [0, zoom, y]])
    return cv2.warpAffine(image, matrix, size_xy, flags=cv2.INTER_CUBIC, borderMode=border)


def _read_unordered(
    read_frames: Callable[[list[int]], list[np.ndarray]], indices: list[int]
) -> list[np.ndarray]:
    sorted_indices = sorted(set(indices))
    frames = dict(zip(sorted_indices, read_frames(sorted_indices), strict=True))
    return [frames[index] for index in indices]


def _render_clip(
    person: Clip, background: Clip, size: Size, length: int, phases: np.ndarray, has_motion: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield uint8 RGB frames with their uint8 alpha."""
    frame_count = length if len(person.image) == 1 else min(length, len(person.image))
    is_panned = has_motion and len(background.image) == 1
    for indices in itertools.batched(range(frame_count), CHUNK_FRAME_COUNT):
        person_indices = [index % len(person.image) for index in indices]
        background_indices = [index * has_motion % len(background.image) for index in indices]
        cutouts = _read_unordered(functools.partial(read_rgba, person, cutout=True), person_indices)
        images = _read_unordered(background.image.read, background_indices)
        for index, rgba, image in zip(indices, cutouts, images, strict=True):
            angles = phases + 2 * math.pi * index / DRIFT_PERIOD
            drift = DRIFT_AMPLITUDE * has_motion * np.sin(angles)
            zoom = max(np.divide(size, image.shape[:2])) * (1 + 2 * DRIFT_AMPLITUDE * is_panned)
            image = warp_layer(image, size, zoom, drift[:2] * is_panned, align_bottom=False)
            zoom = min(np.divide(size, rgba.shape[:2]))
            rgba = warp_layer(rgba, size, zoom, drift[2:] * (1, 0), align_bottom=True)
            alpha = rgba[..., 3].astype(np.float32) / 255
            yield cv2.blendLinear(rgba[..., :3], image, alpha, 1 - alpha), rgba[..., 3]


def check_build_arguments(people: Sequence[Clip], output_directory: Path) -> None:
    """Raise `OptionError` if `output_directory` exists or a clip in `people` has no matte."""
    if output_directory.exists():
        raise OptionError(f"{output_directory} exists; specify a new directory")
    if any(person.alpha is None for person in people):
        raise OptionError("the people's layout has no mattes")


def write_clips(
    output_directory: Path,
    clips: Sequence[tuple[str, Iterable[tuple[np.ndarray, np.ndarray]]]],
    progress: Callable[[int, int], None],
) -> None:
    """Write each (name, frames) clip's uint8 RGB and alpha into `name/com/` and `name/pha/`."""
    with create_directory_atomically(output_directory) as partial_directory:
        for done_count, (name, frames) in enumerate(clips, 1):
            for index, images in enumerate(frames):
                for track, image in zip(("com", "pha"), images, strict=True):
                    path = partial_directory / name / track / f"{index:04}.png"
                    write_atomically(path, encode_image(image, ".png"))
            progress(done_count, len(clips))


def build_composites(
    people: Sequence[Clip],
    backgrounds: Sequence[Clip],
    output_directory: Path,
    size: Size,
    frame_count: int,
    seed: int,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """Write each person into `static/`, and into `motion/`, where both layers move.

    A clip has at most `frame_count` frames of `size`. `progress` counts clips.
    """
    check_build_arguments(people, output_directory)
    rng, clips = np.random.default_rng(seed), []
    for subset, person in itertools.product(("static", "motion"), people):
        background, phases = backgrounds[int(rng.integers(len(backgrounds)))], rng.uniform(0, 7, 4)
        frames = _render_clip(person, background, size, frame_count, phases, subset == "motion")
        clips.append((f"{subset}/{person.name}", frames))
    write_clips(output_directory, clips, progress)
