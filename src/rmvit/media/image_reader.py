"""Sources for still images, animated images and image sequences."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from rmvit.core.errors import InputError
from rmvit.core.frame import ColorFormat, Frame
from rmvit.core.geometry import Size
from rmvit.core.sequence_pattern import SequencePattern
from rmvit.media.image_decoder import (
    decode_frame,
    get_display_size,
    get_dpi,
    open_image,
    read_still,
)
from rmvit.media.source import FULL_RANGE, Source, TimeRange


class ImageSource(Source):
    """A source whose frames are decoded to RGB."""

    dpi: tuple[float, float] | None = None  # horizontal and vertical pixels per inch
    has_alpha = False  # whether the header of a sequence or animation declares alpha

    @abstractmethod
    def _read_rgb_frames(self) -> Iterator[Frame]: ...

    def read_frames(
        self, color_format: ColorFormat, with_network_rgb: bool = False
    ) -> Generator[Frame, None, None]:
        if color_format.is_rgb:
            yield from self._read_rgb_frames()
        else:
            from rmvit.media.frame_normalizer import convert_rgb_frames

            yield from convert_rgb_frames(self._read_rgb_frames(), self.size, color_format)


class StillReader(ImageSource):
    """A single image."""

    is_still, frame_count, frame_rate, time_base = True, 1, Fraction(25), Fraction(1, 25)

    def __init__(self, path: Path, size: Size, dpi: tuple[float, float] | None) -> None:
        self.path, self.size, self.dpi = path, size, dpi

    def _read_rgb_frames(self) -> Iterator[Frame]:
        yield read_still(self.path)


class AnimationReader(ImageSource):
    """An animated PNG, WebP or AVIF, with `image_count` frames in the whole file."""

    frame_rate, time_base = Fraction(25), Fraction(1, 1000)

    def __init__(self, path: Path, size: Size, image_count: int, time_range: TimeRange) -> None:
        self.path, self.size = path, size
        self._image_count, self._time_range = image_count, time_range
        self.frame_count = image_count if time_range == FULL_RANGE else None
        self._check_video_size(*size)

    def _read_rgb_frames(self) -> Iterator[Frame]:
        time, origin = Fraction(0), None
        with open_image(self.path) as image:
            for index in range(self._image_count):
                if self._time_range.end is not None and time >= self._time_range.end:
                    return
                image.seek(index)
                frame = decode_frame(image.copy())
                duration = self.time_base * (round(image.info.get("duration", 0)) or 100)
                if time + duration > self._time_range.start:
                    origin = time if origin is None else origin
                    yield replace(frame, time=time - origin, duration=duration)
                time += duration


class SequenceReader(ImageSource):
    """Consecutively numbered image files of one size, at `frame_rate` frames per second."""

    def __init__(
        self, path: Path, pattern: SequencePattern, time_range: TimeRange, frame_rate: Fraction
    ) -> None:
        self.path, self.frame_rate, self.time_base = path, frame_rate, 1 / frame_rate
        if not (paths := pattern.find_existing_frames()):
            raise InputError(f"{path}: no file matches this pattern")
        for index, next_index in itertools.pairwise(paths):
            if next_index != index + 1:
                filename = pattern.format_filename(index + 1)
                raise InputError(f"{path} has a gap: {filename} is missing")
        start = math.floor(time_range.start * frame_rate)
        stop = None if time_range.end is None else math.ceil(time_range.end * frame_rate)
        self._paths = list(paths.values())[start:stop]
        self.frame_count, self.first_number = len(self._paths), min(paths) + start
        with open_image(self._paths[0] if self._paths else paths[min(paths)]) as image:
            self.size, self.dpi = get_display_size(image), get_dpi(image)
            self.has_alpha = image.has_transparency_data
        self._check_video_size(*self.size)

    def _read_rgb_frames(self) -> Iterator[Frame]:
        for index, path in enumerate(self._paths):
            frame = read_still(path)
            if frame.size != self.size:
                raise InputError(f"{path} is {frame.size}, but the first frame is {self.size}")
            yield replace(frame, time=index / self.frame_rate, duration=self.time_base)


def open_image_source(path: Path, time_range: TimeRange) -> Source:
    """Return the reader for one image file. `time_range` applies only if it is animated."""
    with open_image(path) as image:
        # In other formats, additional images are pages, depth maps or thumbnails.
        is_animation_format = image.format in ("PNG", "WEBP", "AVIF", "GIF")
        if is_animation_format and (image_count := getattr(image, "n_frames", 1)) > 1:
            reader = AnimationReader(path, get_display_size(image), image_count, time_range)
            reader.has_alpha = image.has_transparency_data
            return reader
        return StillReader(path, get_display_size(image), get_dpi(image))
