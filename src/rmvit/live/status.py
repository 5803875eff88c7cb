"""Throughput and latency statistics of a live session."""

import time
from collections import deque
from dataclasses import dataclass

import numpy as np

LATENCY_WINDOW_FRAME_COUNT = 300
FPS_WINDOW_SECONDS = 2


@dataclass(frozen=True)
class LiveStatus:
    """A snapshot. Latency runs from a packet's arrival until the sink has its frame."""

    frame_count: int
    dropped_count: int
    downsample: float
    fps: float
    latency_p50_ms: float
    latency_p99_ms: float

    def __str__(self) -> str:
        return (
            f"k {self.downsample:.2f}, {self.fps:.1f} FPS, {self.frame_count} frames, "
            f"{self.dropped_count} dropped, "
            f"latency {self.latency_p50_ms:.0f} ms p50, {self.latency_p99_ms:.0f} ms p99"
        )


class FrameStatistics:
    def __init__(self) -> None:
        self.frame_count = 0
        self._samples: deque[tuple[float, float]] = deque(maxlen=LATENCY_WINDOW_FRAME_COUNT)

    def record_frame(self, arrival_time: float) -> None:
        """Record that a frame was just sent. `arrival_time` is a `time.monotonic` value."""
        now = time.monotonic()
        self._samples.append((now, now - arrival_time))
        self.frame_count += 1

    def get_status(self, dropped_count: int, downsample: float) -> LiveStatus:
        send_times, latencies = np.array(list(self._samples) or [(0.0, 0.0)]).T
        recent = send_times[send_times > time.monotonic() - FPS_WINDOW_SECONDS]
        fps = (len(recent) - 1) / (recent[-1] - recent[0]) if len(recent) > 1 else 0.0
        p50, p99 = 1000 * np.percentile(latencies, (50, 99))
        return LiveStatus(self.frame_count, dropped_count, downsample, fps, p50, p99)
