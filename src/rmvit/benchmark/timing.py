"""Per-frame timing. Candidates are interleaved, so that machine noise affects them equally."""

import itertools
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from rmvit.benchmark.input_clips import cycle_ping_pong

WARMUP_FRAME_COUNT = 3
ROUND_FRAME_COUNT = 10  # consecutive frames timed for one candidate before switching

type Metrics = dict[str, float]  # values by column name
type FrameTimer = Callable[[int], list[float]]  # frame count -> milliseconds for each frame


def create_frame_timer(
    process_frame: Callable[[np.ndarray], object], frames: Sequence[np.ndarray]
) -> FrameTimer:
    """Return a timer for `process_frame`. Successive calls continue to cycle through `frames`."""
    frame_cycle = cycle_ping_pong(frames)

    def time_frames(frame_count: int) -> list[float]:
        times_ms = []
        for rgb in itertools.islice(frame_cycle, frame_count):
            start_time = time.perf_counter()
            process_frame(rgb)
            times_ms.append(1000 * (time.perf_counter() - start_time))
        return times_ms

    return time_frames


def summarize_times(times_ms: Sequence[float]) -> Metrics:
    """Return the median, the 99th percentile and the mean frame rate of per-frame times."""
    p50, p99 = np.percentile(times_ms, (50, 99)).tolist()
    return {"p50 ms": p50, "p99 ms": p99, "FPS": 1000 / float(np.mean(times_ms))}


def time_interleaved(
    timers: Mapping[str, FrameTimer],
    frame_count: int,
    progress: Callable[[int, int], None] = lambda completed, total: None,
) -> dict[str, Metrics]:
    """Run `timers` round-robin for `frame_count` frames each, and summarize each by name."""
    times_ms: dict[str, list[float]] = {name: [] for name in timers}
    for time_frames in timers.values():
        time_frames(WARMUP_FRAME_COUNT)
    for completed in range(0, frame_count, ROUND_FRAME_COUNT):
        round_frame_count = min(ROUND_FRAME_COUNT, frame_count - completed)
        for name, time_frames in timers.items():
            # Discard one frame: the previous candidate's threads may still be busy-waiting.
            times_ms[name] += time_frames(1 + round_frame_count)[1:]
        progress(completed + round_frame_count, frame_count)
    return {name: summarize_times(samples) for name, samples in times_ms.items()}
