"""Adapts the downsample ratio to the load, so that matting sustains the frame rate."""

import statistics

from rmvit.core.geometry import Size, get_default_downsample, scale_size

MIN_LONG_SIDE = 320  # pixels of network input, unless `max_downsample` gives fewer
LEVEL_COUNT = 4
WINDOW_FRAME_COUNT = 20  # frames between decisions
# Load is processing time divided by the frame interval.
STEP_DOWN_LOAD = 0.92  # step down when the measured load exceeds this
STEP_UP_LOAD = 0.75  # step up only if the next level's predicted load is below this
STEP_UP_WINDOW_COUNT = 5  # consecutive low-load windows before a step up


class DownsampleController:
    """Selects one of `levels` (ascending downsample ratios), starting at the highest.

    Args:
        size: Frame size in pixels.
        max_downsample: The highest ratio, or None for the default for `size`.
        frame_rate: The rate to sustain, in frames per second.
    """

    def __init__(self, size: Size, max_downsample: float | None, frame_rate: float) -> None:
        high = max_downsample or get_default_downsample(size)
        low = min(high, MIN_LONG_SIDE / max(size))
        ratios = (low + (high - low) * index / (LEVEL_COUNT - 1) for index in range(LEVEL_COUNT))
        self.levels = sorted({max(scale_size(size, ratio)) / max(size) for ratio in ratios})
        self._level_index, self._frame_interval = len(self.levels) - 1, 1 / frame_rate
        self._frame_times: list[float] = []
        self._low_load_count = 0

    @property
    def downsample(self) -> float:
        return self.levels[self._level_index]

    def record_frame_time(self, elapsed_seconds: float) -> None:
        """Record one frame's processing time; update `downsample` once per window."""
        self._frame_times.append(elapsed_seconds)
        if len(self._frame_times) < WINDOW_FRAME_COUNT:
            return
        load, self._frame_times = statistics.median(self._frame_times) / self._frame_interval, []
        next_index = min(self._level_index + 1, len(self.levels) - 1)
        predicted_load = load * (self.levels[next_index] / self.downsample) ** 2
        self._low_load_count = self._low_load_count + 1 if predicted_load < STEP_UP_LOAD else 0
        if load > STEP_DOWN_LOAD:
            self._level_index = max(0, self._level_index - 1)
        elif self._low_load_count >= STEP_UP_WINDOW_COUNT:
            self._level_index, self._low_load_count = next_index, 0
