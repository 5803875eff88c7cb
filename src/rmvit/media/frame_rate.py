"""Determines nominal frame rates, and restores the constant rate of rounded timestamps."""

import math
import statistics
from collections.abc import Iterable
from fractions import Fraction
from itertools import pairwise

ROUNDING_SECONDS = Fraction(1, 1000)  # the timestamp resolution of Matroska, FLV and ASF
MAX_TIMESCALE = 100_000  # QuickTime cannot play long files that have more ticks per second


def round_frame_rate(rate: Fraction, time_base: Fraction) -> Fraction:
    """Return the integer or NTSC rate within 0.01% of `rate`, unless `rate` fits `time_base`."""
    if 1 / rate % time_base == 0:
        return rate
    candidates = Fraction(round(rate)), round(rate * Fraction(1001, 1000)) * Fraction(1000, 1001)
    return next((c for c in candidates if abs(c - rate) < rate / 10_000), rate)


def measure_frame_rate(times: Iterable[Fraction], declared_rates: Iterable[Fraction]) -> Fraction:
    """Return the rate of frames at `times` seconds, ignoring the gaps left by dropped frames.

    The result is the first of `declared_rates` within 3% of the measurement, if there is one.
    """
    intervals = [b - a for a, b in pairwise(sorted(set(times)))] or [Fraction(1, 25)]
    median = statistics.median_low(intervals)
    rate = 1 / statistics.mean(i for i in intervals if i < median * Fraction(7, 4))
    rounded = Fraction(round(rate)) if rate > 10 else rate.limit_denominator(1001)
    return next((r for r in declared_rates if abs(r / rate - 1) < 0.03), rounded)


class FrameGrid:
    """Moves timestamps that a source rounded back to exact multiples of the frame period.

    It changes nothing if `time_base` represents the period exactly, and nothing from the first
    frame that is more than `ROUNDING_SECONDS` off the grid, which shows a variable frame rate.
    """

    def __init__(self, frame_rate: Fraction, time_base: Fraction) -> None:
        self.time_base, self._period = time_base, 1 / frame_rate  # of the results, in seconds
        self._first_time: Fraction | None = None
        self._min_time: Fraction | None = None  # keeps the results strictly increasing
        self._is_active = frame_rate.denominator in (1, 2, 1001) and self._period % time_base != 0
        if self._is_active:
            timescale = math.lcm(frame_rate.numerator, time_base.denominator)
            if timescale > MAX_TIMESCALE:
                timescale = math.ceil(1 / time_base / frame_rate.numerator) * frame_rate.numerator
            self.time_base = Fraction(1, timescale)

    def align_frame(self, time: Fraction, duration: Fraction) -> tuple[Fraction, Fraction]:
        """Return the next frame's timestamp and duration, in seconds."""
        if self._is_active:
            if self._first_time is None:
                self._first_time = round(time / self.time_base) * self.time_base
            index = round((time - self._first_time) / self._period)
            aligned = self._first_time + index * self._period
            self._is_active = abs(aligned - time) <= ROUNDING_SECONDS
            if self._is_active:
                is_one_period = abs(duration - self._period) <= ROUNDING_SECONDS
                time, duration = aligned, self._period if is_one_period else duration
        time = time if self._min_time is None else max(time, self._min_time)
        self._min_time = (round(time / self.time_base) + 1) * self.time_base
        return time, duration
