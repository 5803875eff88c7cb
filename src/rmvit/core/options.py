"""Validated options, one class per layer. The CLI and the API take their defaults from here."""

import numbers
import os
import reprlib
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Literal, get_args

from rmvit.core import thread_allocation
from rmvit.core.errors import OptionError
from rmvit.core.validation import check_known_name

Device = Literal["auto", "cpu", "cuda", "mps"]
DespillMode = Literal["auto", "off", "green", "blue"]
FilePath = str | os.PathLike[str]

BUNDLED_WEIGHTS_PATH = Path(__file__).parents[1] / "assets" / "rmvit.safetensors"

MAX_TIME_SECONDS = 10**9  # fits a 64-bit timestamp in nanoseconds

_OPTION_RANGES = {
    "downsample": (0.01, 1),
    "threads": (1, 1024),
    "quality": (0, 100),
    "blur": (0.2, 10),
    "choke": (-100, 100),
    "feather": (0, 100),
    "start": (0, MAX_TIME_SECONDS),
    "end": (0, MAX_TIME_SECONDS),
    "fps": (0.01, 1000),
}


def to_fraction(number: float) -> Fraction:
    """Convert to a fraction without binary rounding error: 0.1 becomes exactly 1/10."""
    return Fraction(float(number)).limit_denominator(100_000)


def check_argument(name: str, value: object, is_valid: bool, expected: str) -> None:
    """Raise `OptionError`, stating that `name` must be `expected`, unless `is_valid`."""
    if not is_valid:
        got = " ".join(reprlib.repr(value).split())  # an array's repr has several lines
        raise OptionError(f"{name} must be {expected}, got {got}")


def check_path(name: str, value: object, expected: str = "a str or os.PathLike path") -> None:
    """Raise `OptionError` unless `value` is a non-empty text path that the OS can represent."""
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    is_valid = False
    with suppress(UnicodeEncodeError):
        is_valid = isinstance(path, str) and bool(path) and b"\0" not in os.fsencode(path)
    check_argument(name, value, is_valid, expected)


def _check_optional_paths(options: object, *names: str) -> None:
    for name in names:
        if (value := getattr(options, name)) is not None:
            check_path(name, value)


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    check_argument(name, value, isinstance(value, str), f"one of {', '.join(choices)}")
    check_known_name(value, choices, f"unknown {name}")


def _check_ranges(options: object, *names: str) -> None:
    """Raise `OptionError` unless each named field is in its range, or is None by default."""
    for name in names:
        value, (low, high) = getattr(options, name), _OPTION_RANGES[name]
        if value is None and getattr(type(options), name) is None:
            continue
        is_integer = name in ("threads", "choke")
        number_type = numbers.Integral if is_integer else numbers.Real
        is_number = isinstance(value, number_type) and not isinstance(value, bool)
        if is_number and not isinstance(value, int | float):  # a NumPy scalar or a fraction
            value = int(value) if isinstance(value, numbers.Integral) else float(value)
            object.__setattr__(options, name, value)
        expected = f"{'an integer' if is_integer else 'a number'} from {low} to {high}"
        check_argument(name, value, is_number and low <= value <= high, expected)


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """Which frames are read.

    Attributes:
        start: Start of the time range, in seconds.
        end: End of the time range, in seconds; None reads to the end of the input.
        fps: Frame rate of image sequences, in frames per second.
    """

    start: float = 0.0
    end: float | None = None
    fps: float = 25.0

    def __post_init__(self) -> None:
        _check_ranges(self, "start", "end", "fps")
        if self.end is not None and self.end <= self.start:
            raise OptionError(f"end ({self.end} s) must be greater than start ({self.start} s)")

    @property
    def frame_rate(self) -> Fraction:
        """`fps`, with 23.976, 29.97 and 59.94 mapped to the exact NTSC rates."""
        ntsc_rate = Fraction(round(self.fps) * 1000, 1001)
        is_ntsc = abs(self.fps - ntsc_rate) < 0.005 < abs(self.fps - round(self.fps))
        return ntsc_rate if is_ntsc else to_fraction(self.fps)


@dataclass(frozen=True, kw_only=True)
class MattingOptions:
    """Which weights run, at what scale, and on which device.

    Attributes:
        downsample: Network input size over frame size; None limits the longer side to 512 pixels.
        model: Path of a weights file; None selects the bundled weights.
        device: Inference device; "auto" prefers a GPU.
        threads: Maximum number of busy CPU cores; None uses all of them.
    """

    downsample: float | None = None
    model: FilePath | None = None
    device: Device = "auto"
    threads: int | None = None

    def __post_init__(self) -> None:
        _check_ranges(self, "downsample", "threads")
        _check_optional_paths(self, "model")
        _check_choice("device", self.device, get_args(Device))

    @property
    def weights_path(self) -> Path:
        return BUNDLED_WEIGHTS_PATH if self.model is None else Path(self.model)

    @property
    def thread_count(self) -> int:
        """`threads`, limited to the number of CPUs available to this process."""
        cpu_count = thread_allocation.get_cpu_count()
        return min(self.threads or cpu_count, cpu_count)


@dataclass(frozen=True, kw_only=True)
class CompositingOptions:
    """The replacement background and the edits applied to the matte.

    Attributes:
        background: "transparent", "blur", a color, or the path of an image or video. None is
            transparent if the output format has alpha, and otherwise green.
        blur: Sigma of the background blur, in percent of the frame's longer side.
        choke: Erosion of the matte, in pixels; a negative value dilates it.
        feather: Sigma of the Gaussian blur on the matte, in pixels.
        despill: The screen color to remove from the foreground.
        keep: Path of a mask whose white pixels force alpha to 1.
        drop: Path of a mask whose white pixels force alpha to 0; takes precedence over `keep`.
    """

    background: FilePath | tuple[int, int, int] | None = None
    blur: float = 1.2
    choke: int = 0
    feather: float = 0.0
    despill: DespillMode = "auto"
    keep: FilePath | None = None
    drop: FilePath | None = None

    def __post_init__(self) -> None:
        _check_ranges(self, "blur", "choke", "feather")
        _check_optional_paths(self, "keep", "drop")
        _check_choice("despill", self.despill, get_args(DespillMode))
        expected = "a str, an os.PathLike path or an (r, g, b) tuple of integers"
        if isinstance(self.background, tuple | list):
            is_color = all(isinstance(value, numbers.Real) for value in self.background)
            check_argument("background", self.background, is_color, expected)
        elif self.background is not None:
            check_path("background", self.background, expected)


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """How the output and the optional matte file are written.

    Attributes:
        matte: Path of an additional grayscale matte output.
        format: File extension of a batch's outputs; None selects mp4 and png.
        quality: Quality of lossy encoders, from 0 to 100.
        overwrite: Whether existing outputs are replaced.
    """

    matte: FilePath | None = None
    format: str | None = None
    quality: int = 70
    overwrite: bool = False

    def __post_init__(self) -> None:
        _check_ranges(self, "quality")
        _check_optional_paths(self, "matte")
        check_argument("format", self.format, isinstance(self.format, str | None), "a str")
        is_bool = type(self.overwrite).__name__ == "bool"  # Python's or NumPy's
        check_argument("overwrite", self.overwrite, is_bool, "True or False")

    @property
    def extension(self) -> str:
        """`format`, or its default, in lowercase and without a leading dot."""
        return (self.format or "mp4").lower().removeprefix(".")


@dataclass(frozen=True, kw_only=True)
class ConversionOptions:
    """All options of a conversion, grouped by the layer that reads them."""

    input: InputOptions = field(default_factory=InputOptions)
    matting: MattingOptions = field(default_factory=MattingOptions)
    compositing: CompositingOptions = field(default_factory=CompositingOptions)
    output: OutputOptions = field(default_factory=OutputOptions)
