"""Creates compositors from options, loading their background and mask files."""

import itertools
import re
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import ImageColor

from rmvit.compositing.backgrounds import (
    BackgroundRenderer,
    VideoRenderer,
    create_blur_renderer,
)
from rmvit.compositing.blender import Blender
from rmvit.compositing.compositor import Compositor
from rmvit.compositing.masks import MaskRenderer, create_mask_renderer
from rmvit.core.errors import InputError, OptionError, OutputError
from rmvit.core.frame import RGB, ColorFormat, Frame
from rmvit.core.geometry import Size
from rmvit.core.options import CompositingOptions
from rmvit.core.output_paths import list_input_files
from rmvit.media import formats
from rmvit.media.factory import open_source
from rmvit.media.source import Source, TimeRange

type Color = tuple[int, int, int]
type Background = Literal["transparent", "blur"] | Color | Path

GREEN = (0, 255, 0)  # for keying; CSS's green is half as bright
ASPECT_RATIO_TOLERANCE = 0.02  # relative, between a mask's aspect ratio and the frame's


class InputTiming(NamedTuple):
    """The part of an input file's timeline that a moving mask must follow."""

    start: Fraction  # seconds into the input of the first converted frame
    frame_rate: Fraction  # frames per second


def parse_background(background: object) -> Background | None:
    """Return a keyword, an RGB color, or the path of an existing file or image sequence.

    Raises:
        OptionError: If `background` is a color with invalid components.
        InputError: If it is neither a keyword nor a color, and no such file exists.
    """
    if background is None or background in ("transparent", "blur"):
        return background
    if isinstance(background, str):
        if background.lower() == "green":
            return GREEN
        match = re.fullmatch(r"(\d+), *(\d+), *(\d+)", background)
        with suppress(ValueError, OverflowError):
            background = tuple(map(int, match.groups())) if match else ImageColor.getrgb(background)
    if isinstance(background, tuple | list):
        if len(background) != 3 or not all(value in range(256) for value in background):
            raise OptionError(f"background color must be 3 integers, 0 to 255, got {background}")
        return int(background[0]), int(background[1]), int(background[2])
    with suppress(ValueError, OutputError):  # a null character, or a name that is too long
        if background and list_input_files(path := Path(background)):  # type: ignore[arg-type]
            return path
    raise InputError(f"background {background}: no such file, and not a color, blur or transparent")


class CompositorFactory:
    """Loads and validates the background and masks once, for any number of inputs.

    Args:
        options: The background, masks and matte edits.
        sequence_frame_rate: Frames per second of a background or mask that is an image sequence.
    """

    def __init__(
        self, options: CompositingOptions, sequence_frame_rate: Fraction = Fraction(25)
    ) -> None:
        self._options, self._background = options, parse_background(options.background)
        self._source = None
        if isinstance(self._background, Path):
            self._source = open_source(self._background, frame_rate=sequence_frame_rate)
        self._static_backgrounds: dict[ColorFormat, Frame] = {}
        self._masks = [
            _MaskFile(Path(path), sequence_frame_rate) if path else None
            for path in (options.keep, options.drop)
        ]

    def list_files(self) -> list[Path]:
        """Return the background and mask files, which outputs must not overwrite."""
        paths = [self._source and self._source.path, self._options.keep, self._options.drop]
        return [file for path in paths if path for file in list_input_files(Path(path))]

    def is_transparent(self, format: formats.OutputFormat, output: object) -> bool:
        """Return whether `output` gets alpha; raise `OptionError` if `format` cannot store it."""
        if self._background == "transparent" and not format.has_alpha:
            extensions = ", ".join(
                f".{name}" for name, other in formats.OUTPUT_FORMATS.items() if other.has_alpha
            )
            raise OptionError(
                f"{output} cannot hold transparency; formats with alpha: {extensions}"
            )
        return format.has_alpha and self._background in (None, "transparent")

    def keeps_background_alpha(self, format: formats.OutputFormat) -> bool:
        """Return whether the background file has alpha, and `format` can store it."""
        return format.has_alpha and self._has_background_alpha

    @cached_property
    def _has_background_alpha(self) -> bool:
        if self._source is None:
            return False
        if self._source.is_still:
            return self._load_static_background(RGB).alpha is not None
        with closing(self._source.read_frames(RGB)) as frames:
            # An `ImageSource` omits the alpha of an opaque frame.
            return next(frames).alpha is not None or getattr(self._source, "has_alpha", False)

    @contextmanager
    def open_compositor(
        self,
        size: Size,
        color_format: ColorFormat,
        transparent: bool,
        blender: Blender,
        *,
        with_background_alpha: bool = False,
        input_timing: InputTiming | None = None,
    ) -> Iterator[Compositor]:
        """Provide a compositor for one stream. Exiting closes its background and mask videos.

        Args:
            size: The frames' size, to which the masks are resized.
            color_format: The frames' color format, to which the background is converted.
            transparent: Whether to output straight alpha instead of the background.
            blender: The `blender` of the estimator that produces the mattes.
            with_background_alpha: Whether to output the background's transparency, not black.
            input_timing: Synchronizes moving masks with a file. If None, they loop.
        """
        with ExitStack() as stack:
            keep, drop = (
                stack.enter_context(mask.open_renderer(Size(*size), input_timing)) if mask else None
                for mask in self._masks
            )
            renderer: BackgroundRenderer | None
            if transparent:
                renderer = None
            elif self._background == "blur":
                renderer = create_blur_renderer(self._options.blur)
            elif self._source and not self._source.is_still:
                frames = stack.enter_context(closing(_loop_frames(self._source, color_format)))
                renderer = VideoRenderer(frames)
            else:
                renderer = VideoRenderer(iter([self._load_static_background(color_format)]))
            yield Compositor(self._options, blender, renderer, keep, drop, with_background_alpha)

    def _load_static_background(self, color_format: ColorFormat) -> Frame:
        if color_format not in self._static_backgrounds:
            frames: Iterator[Frame]
            if self._source:
                frames = self._source.read_frames(color_format)
            else:
                frames = iter([Frame((np.full((4, 4, 3), self._background or GREEN, np.uint8),))])
                if not color_format.is_rgb:
                    from rmvit.media.frame_normalizer import convert_rgb_frames

                    frames = convert_rgb_frames(frames, Size(4, 4), color_format)
            (self._static_backgrounds[color_format],) = frames
        return self._static_backgrounds[color_format]


def _loop_frames(source: Source, color_format: ColorFormat) -> Generator[Frame]:
    """Repeat the frames of `source` indefinitely, with increasing timestamps."""
    end_time = Fraction(0)
    while True:
        with closing(source.read_frames(color_format)) as frames:
            time_offset = None
            for frame in frames:
                time_offset = end_time - frame.time if time_offset is None else time_offset
                end_time = frame.time + time_offset + frame.duration
                yield replace(frame, time=frame.time + time_offset)


def _raise_after_last_frame(frames: Iterator[Frame], path: Path) -> Iterator[Frame]:
    """Yield `frames`, repeat the last to tolerate rounded durations, and then raise."""
    end_time, frame = Fraction(0), None
    for frame in frames:
        end_time = frame.time + frame.duration
        yield frame
    if frame:
        yield replace(frame, time=end_time + frame.duration)
    raise InputError(f"mask {path} is shorter than the input: it ends after {float(end_time):g} s")


class _MaskFile:
    """A still or moving mask. An image sequence has `frame_rate`, unless it is synchronized."""

    def __init__(self, path: Path, frame_rate: Fraction) -> None:
        self._source = open_source(path, frame_rate=frame_rate)
        with closing(self._source.read_frames(RGB)) as frames:
            first, *others = itertools.islice(frames, 2)
        self._still = None if others else first

    @contextmanager
    def open_renderer(self, size: Size, timing: InputTiming | None) -> Iterator[MaskRenderer]:
        """Provide the mask for frames of `size`; raise `InputError` for another aspect ratio."""
        path, mask_size = self._source.path, self._source.size
        relative_aspect_ratio = mask_size.width * size.height / (mask_size.height * size.width)
        if abs(relative_aspect_ratio - 1) > ASPECT_RATIO_TOLERANCE:
            raise InputError(f"mask {path} is {mask_size}; expected the aspect ratio of {size}")
        if self._still:
            yield create_mask_renderer(iter([self._still]))
        elif timing is None:
            with closing(_loop_frames(self._source, RGB)) as frames:
                yield create_mask_renderer(frames)
        else:
            source = open_source(path, TimeRange(timing.start), timing.frame_rate)
            with closing(source.read_frames(RGB)) as frames:
                is_sequence = not path.exists()
                yield create_mask_renderer(_raise_after_last_frame(frames, path), is_sequence)
