"""Builds a hard video test set, in two splits that share no person and no background."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from rmvit.core.errors import InputError
from rmvit.core.geometry import Size, scale_size
from rmvit.datasets.clip import Clip
from rmvit.datasets.foregrounds import read_rgba
from rmvit.evaluation.composites import check_build_arguments, warp_layer, write_clips
from rmvit.evaluation.hair import add_hair_strands

SPLITS = ("tuning", "test")
SMALL_FRAME_SCALE = 2 / 3  # half of the clips have this scale: 720p beside 1080p
SHUTTER = 0.5  # exposure time, in frame intervals
MAX_EXPOSURE_SAMPLE_COUNT = 32
NOISE_RANGE = (0.5, 2.0)  # standard deviation of the sensor noise, in 8-bit levels
MIN_VISIBLE_FRACTION = 0.6  # of a person's height, above where the source's sides crop them
MAX_ROTATION = 0.03  # radians
EXTENT_THRESHOLD = 16  # alpha above which a pixel counts toward a person's bounding box


@dataclass(frozen=True)
class Scenario:
    """Each pair is the range of a uniform distribution. Speeds are in frame widths per frame."""

    name: str
    is_full_body: bool  # the preferred kind of person; the other kind is cropped at the bottom
    person_height: tuple[float, float]  # in frame heights
    person_speed: tuple[float, float]  # at its peak
    pan_speed: tuple[float, float] = (0, 0)
    has_hair: bool = False


SCENARIOS = (
    Scenario("room", False, (0.6, 0.85), (0.0003, 0.002)),
    Scenario("pan", True, (1.1, 1.5), (0.001, 0.004), pan_speed=(0.004, 0.012)),
    Scenario("fast", True, (0.5, 0.9), (0.015, 0.035), pan_speed=(0, 0.003)),
    Scenario("small", True, (0.2, 0.38), (0.002, 0.01)),
    Scenario("hair", False, (0.7, 0.85), (0.0003, 0.002), has_hair=True),
)


@dataclass(frozen=True)
class _Person:
    clip: Clip
    indices: range  # the source frames to use
    box: tuple[slice, slice]  # rows and columns that contain the person in those frames
    is_full_body: bool


def _measure_person(clip: Clip, frame_count: int) -> _Person | None:
    """Return None if the matte is not one region, or if a cropped head or side would be visible."""
    assert clip.alpha is not None
    indices = range(min(frame_count, len(clip.image)))
    mask = np.max(clip.alpha.read(indices), axis=0) > EXTENT_THRESHOLD
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    region_count = cv2.connectedComponents(mask.astype(np.uint8))[0] - 1
    if region_count != 1 or rows[0] == 0:
        return None
    cropped_rows = np.flatnonzero(mask[:, 0] | mask[:, -1])
    bottom = cropped_rows[0] if len(cropped_rows) else rows[-1] + 1
    if bottom - rows[0] < MIN_VISIBLE_FRACTION * (rows[-1] + 1 - rows[0]):
        return None
    box = slice(rows[0], bottom), slice(columns[0], columns[-1] + 1)
    return _Person(clip, indices, box, not len(cropped_rows) and bottom < len(mask))


def _pop_person(unused: list[_Person], scenario: Scenario) -> _Person:
    """Remove and return the first best match. Videos come first, except for rigid strands."""
    person = min(
        unused,
        key=lambda person: (
            person.is_full_body != scenario.is_full_body,
            (len(person.indices) > 1) == scenario.has_hair,
        ),
    )
    unused.remove(person)
    return person


def _prepare_layer(
    rgba: np.ndarray, person: _Person, height: int, hair_seed: int | None
) -> np.ndarray:
    """Crop, pad and scale a cutout so that the person is `height` pixels high.

    Returns:
        float32 (h, w, 4), premultiplied, with colors from 0 to 255 and alpha from 0 to 1.
    """

    def premultiply(colors: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        opacity = alpha.astype(np.float32) / 255
        return np.dstack([colors * opacity[..., None], opacity])

    layer = premultiply(rgba[..., :3], rgba[..., 3])
    rows, columns = person.box
    margin = (rows.stop - rows.start) // 8 + 2  # contains strands and faint edges
    layer = np.pad(layer, [(margin, margin), (margin, margin), (0, 0)])
    bottom = rows.stop + margin + 2 * person.is_full_body
    layer = layer[rows.start : bottom, columns.start : columns.stop + 2 * margin]
    scale = height / (rows.stop - rows.start)
    if scale > 1 and np.isin(rgba[..., 3], (0, 255)).all():
        layer = cv2.GaussianBlur(layer, (0, 0), 0.6)  # a binary mask would enlarge into steps
    interpolation = cv2.INTER_LINEAR if scale > 1 else cv2.INTER_AREA
    layer = cv2.resize(layer, None, fx=scale, fy=scale, interpolation=interpolation)
    if hair_seed is None:
        return layer
    colors = cv2.convertScaleAbs(layer[..., :3] / np.maximum(layer[..., 3:], 1e-6))
    alpha = cv2.convertScaleAbs(layer[..., 3], alpha=255)
    return premultiply(*add_hair_strands(colors, alpha, np.random.default_rng(hair_seed)))


def expose_layer(layer: np.ndarray, transforms: Sequence[np.ndarray], size: Size) -> np.ndarray:
    """Average a premultiplied layer over its positions during one exposure.

    Args:
        layer: float32 (h, w, 4), premultiplied.
        transforms: 2x3 affine maps from layer coordinates to frame coordinates.
        size: The frame size.

    Returns:
        float32 (height, width, 4), premultiplied.
    """
    height, width = layer.shape[:2]
    corners = np.array([[-1, width, -1, width], [-1, -1, height, height], [1, 1, 1, 1]])
    points = np.hstack([transform @ corners for transform in transforms])
    left, top = np.clip(np.floor(points.min(1)), 0, np.subtract(size[::-1], 1)).astype(int)
    right, bottom = np.clip(np.ceil(points.max(1)) + 1, 1, size[::-1]).astype(int)
    exposure = np.zeros((*size, 4), np.float32)
    region = exposure[top:bottom, left:right]
    for transform in transforms:
        local_transform = transform - [[0, 0, left], [0, 0, top]]
        region += cv2.warpAffine(layer, local_transform, (right - left, bottom - top))
    region /= len(transforms)
    return exposure


def _render_clip(
    person: _Person,
    background: Clip,
    scenario: Scenario,
    size: Size,
    frame_count: int,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield uint8 RGB frames with their uint8 alpha."""
    height, width = size
    person_height = max(2, round(height * rng.uniform(*scenario.person_height)))
    hair_seed = int(rng.integers(2**32)) if scenario.has_hair else None
    cutouts = read_rgba(person.clip, person.indices, cutout=True)
    layers = [_prepare_layer(rgba, person, person_height, hair_seed) for rgba in cutouts]
    if len(layers) > 1:
        frame_count = len(layers)
    pivot = np.array([layers[0].shape[1] / 2, layers[0].shape[0]])  # the bottom center
    center_x = width * rng.uniform(0.38, 0.62)
    if person.is_full_body:
        min_base_y = max(person_height + 0.05 * height, 0.7 * height)
        base_y = rng.uniform(min_base_y, max(min_base_y, 0.98 * height))
    else:  # the cropped edge stays below the frame at every rotation
        base_y = height + MAX_ROTATION * pivot[0] + 2
    peak_speed = width * rng.uniform(*scenario.person_speed)
    frequency, phase = 2 * math.pi / rng.uniform(20, 36), rng.uniform(0, 2 * math.pi)
    rotation_amplitude = rng.uniform(-MAX_ROTATION, MAX_ROTATION)
    pan_speed = rng.uniform(*scenario.pan_speed) * rng.choice((-1, 1))
    noise_deviation = rng.uniform(*NOISE_RANGE)

    def compute_transform(time: float) -> np.ndarray:
        oscillation = math.sin(phase + frequency * time)
        angle = math.degrees(rotation_amplitude * oscillation)
        transform = cv2.getRotationMatrix2D(pivot.tolist(), angle, 1)
        position = np.array([center_x + peak_speed / frequency * oscillation, base_y])
        return transform + np.column_stack([np.zeros((2, 2)), position - pivot])

    sample_count = min(math.ceil(peak_speed * SHUTTER), MAX_EXPOSURE_SAMPLE_COUNT)
    sample_times = SHUTTER * ((np.arange(sample_count) + 0.5) / sample_count - 0.5)
    pan_blur_width = 2 * round(abs(pan_speed) * width * SHUTTER / 2) + 1
    for index in range(frame_count):
        (image,) = background.image.read([index % len(background.image)])
        zoom = max(np.divide(size, image.shape[:2])) * (1 + abs(pan_speed) * frame_count)
        shift = np.array([pan_speed * (index - (frame_count - 1) / 2), 0])
        image = warp_layer(image, size, zoom, shift, align_bottom=False)
        image = cv2.blur(image, (pan_blur_width, 1))
        transforms = [compute_transform(index + time) for time in sample_times]
        exposure = expose_layer(layers[index % len(layers)], transforms, size)
        rgb = exposure[..., :3] + (1 - exposure[..., 3:]) * image
        rgb += noise_deviation * rng.standard_normal(rgb.shape, np.float32)
        yield cv2.convertScaleAbs(rgb.clip(0)), cv2.convertScaleAbs(exposure[..., 3], alpha=255)


def build_hard_composites(
    people: Sequence[Clip],
    backgrounds: Sequence[Clip],
    output_directory: Path,
    size: Size,
    frame_count: int,
    seed: int,
    clip_count: int,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """Write `clip_count` clips, alternately into `tuning/` and `test/`.

    Each split cycles through `SCENARIOS`, and through `size` and
    `SMALL_FRAME_SCALE` of it. It repeats a person or background only after using all of its own.
    """
    check_build_arguments(people, output_directory)
    rng = np.random.default_rng(seed)
    measured = (_measure_person(people[i], frame_count) for i in rng.permutation(len(people)))
    # Sorting stratifies the splits: each gets half of every kind of person.
    usable_people = sorted(
        filter(None, measured), key=lambda person: (len(person.indices) > 1, person.is_full_body)
    )
    if min(len(usable_people), len(backgrounds)) < len(SPLITS):
        raise InputError(
            f"a hard set needs at least {len(SPLITS)} backgrounds and {len(SPLITS)} people with "
            f"a connected, uncropped matte, got {len(backgrounds)} and {len(usable_people)}"
        )
    backgrounds = [backgrounds[index] for index in rng.permutation(len(backgrounds))]
    sizes = size, scale_size(size, SMALL_FRAME_SCALE)
    clips = []
    for split_index, split in enumerate(SPLITS):
        members = slice(split_index, None, len(SPLITS))
        unused_people: list[_Person] = []
        split_backgrounds = itertools.cycle(backgrounds[members])
        for index, _ in enumerate(range(clip_count)[members]):
            scenario, clip_size = SCENARIOS[index % len(SCENARIOS)], sizes[index % len(sizes)]
            unused_people = unused_people or usable_people[members]
            person, background = _pop_person(unused_people, scenario), next(split_backgrounds)
            clip_rng = np.random.default_rng([seed, split_index, index])
            parts = f"{scenario.name}-{index:02}-{clip_size.height}p", person.clip.name
            name = "_".join([*parts, background.name]).replace("/", "-")
            frames = _render_clip(person, background, scenario, clip_size, frame_count, clip_rng)
            clips.append((f"{split}/{name}", frames))
    write_clips(output_directory, clips, progress)
