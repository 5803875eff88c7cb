"""Converts a live source to a constant frame rate, without waiting for the next frame."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction

MAX_ADVANCE = 0.45  # in input intervals; less than 0.5, so that common rate ratios have no ties


class FrameRateConverter:
    """Skips or lengthens frames. Its phase persists across calls, so a file can be looped."""

    def __init__(self) -> None:
        self._next_time: Fraction | None = None

    def convert_frames[T](
        self, frames: Iterable[tuple[T, Fraction, Fraction]], frame_rate: float
    ) -> Iterator[tuple[T, Fraction, Fraction]]:
        """Retime each (frame, time, duration), in seconds, to whole intervals of 1 / `frame_rate`.

        A timestamp discontinuity restarts the phase, and is not filled.
        """
        interval = 1 / Fraction(frame_rate)
        for frame, time, duration in frames:
            if self._next_time is None or abs(time - self._next_time) > 2 * (interval + duration):
                self._next_time = time
            count = 1 + math.floor((time + MAX_ADVANCE * duration - self._next_time) / interval)
            if count > 0:
                start_time, self._next_time = self._next_time, self._next_time + count * interval
                yield frame, start_time, count * interval
