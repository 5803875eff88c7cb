"""The interface of every reader."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from rmvit.core.errors import InputError
from rmvit.core.frame import RGB, ColorFormat, Frame
from rmvit.core.geometry import MAX_VIDEO_SIDE, Size


@dataclass(frozen=True)
class TimeRange:
    """An interval in seconds from the start of playback. An `end` of None is the end of file."""

    start: Fraction = Fraction(0)
    end: Fraction | None = None


FULL_RANGE = TimeRange()


class Source(ABC):
    """An input's properties and frames. A source holds no open file between reads."""

    path: Path
    size: Size  # as displayed
    color_format: ColorFormat = RGB  # the closest to the file's own
    frame_count: int | None  # estimated from the header; None if unknown
    frame_rate: Fraction  # average frames per second
    time_base: Fraction  # seconds; every timestamp is a multiple of it
    is_still: bool = False
    first_number: int = 0  # the index in the first filename of an output sequence

    @abstractmethod
    def read_frames(
        self, color_format: ColorFormat, with_network_rgb: bool = False
    ) -> Generator[Frame, None, None]:
        """Yield the frames of the time range, with timestamps relative to its start.

        Args:
            color_format: The color format of the frames.
            with_network_rgb: Whether to set `Frame.network_rgb` where the network benefits.

        Raises:
            InputError: On reaching corrupt or truncated data.
        """

    def _check_video_size(self, height: int, width: int) -> None:
        if max(height, width) > MAX_VIDEO_SIDE:
            raise InputError(
                f"{self.path} is {width}x{height}; "
                f"video is limited to {MAX_VIDEO_SIDE} pixels per side"
            )
