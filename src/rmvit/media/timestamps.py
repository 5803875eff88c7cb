"""Makes a stream's timestamps strictly increasing."""

from fractions import Fraction

DISCONTINUITY_SECONDS = 1  # a larger backward step is a clock reset, as in concatenated files


class TimestampRepairer:
    """Repairs the missing, repeated and reset timestamps of one stream. Times are in seconds.

    Args:
        time_base: The stream's timestamp resolution.
        start_time: Assigned to the first frame or packet if it has no timestamp.
    """

    def __init__(self, time_base: Fraction, start_time: Fraction = Fraction(0)) -> None:
        self._time_base, self._end_time, self._offset = time_base, start_time, Fraction(0)
        self._previous_time: Fraction | None = None
        self._late_time: Fraction | None = None  # the previous item's, if it stepped backward

    def apply_offset(self, time: Fraction | None) -> Fraction:
        """Shift `time` past the clock resets so far. None maps to the previous item's end."""
        return self._end_time if time is None else time + self._offset

    def repair(
        self, time: Fraction | None, duration: Fraction, is_keyframe: bool = False
    ) -> Fraction:
        """Return the next item's timestamp, which is later than every earlier result.

        A small backward step becomes one `time_base` after the previous item. The stream
        continues from the previous item's end after a clock reset: a large step, or one longer
        than `duration` that is at a video keyframe or that a second item confirms.
        """
        time, late_time, self._late_time = self.apply_offset(time), self._late_time, None
        if self._previous_time is not None and time <= self._previous_time:
            step = self._previous_time - time
            is_confirmed = is_keyframe or (late_time is not None and late_time < time)
            if step > DISCONTINUITY_SECONDS or (is_confirmed and 0 < duration < step):
                self._offset, time = self._offset + self._end_time - time, self._end_time
            else:
                self._late_time = time
            time = max(time, self._previous_time + self._time_base)
        self._previous_time, self._end_time = time, time + duration
        return time
