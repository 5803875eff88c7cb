"""Allocates CPU threads to the stages of a job, and enforces the `threads` limit."""

import functools
import math
import os
import sys
import time
from dataclasses import dataclass
from typing import Self

MAX_CONCURRENT_IMAGE_COUNT = 4  # bounds memory: each worker holds a full-resolution image


def get_cpu_count() -> int:
    """Return the number of logical CPUs available to this process."""
    if sys.version_info >= (3, 13):
        return os.process_cpu_count() or 1
    # Training hosts run Python 3.12.
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def is_thread_limited(threads: int) -> bool:
    """Whether `threads` is below the CPU count, so that the limit must be enforced."""
    return threads < get_cpu_count()


@dataclass(frozen=True)
class ThreadAllocation:
    """The thread count of each library. With a count of 1, it runs in the calling thread."""

    network_threads: int = 1
    decoder_threads: int = 1
    encoder_threads: int = 1
    prefetch_stage_count: int = 0  # pipeline stages that have their own thread, from 0 to 3
    concurrent_input_count: int = 1
    is_capped: bool = False  # whether the total must stay within a `threads` limit

    def get_threads_per_encoder(self, output_count: int) -> int:
        """Return each encoder's thread count when `output_count` outputs are written at once."""
        if not self.is_capped:
            return self.encoder_threads
        return max(1, (self.encoder_threads + 1) // output_count - 1)

    @classmethod
    def for_video(cls, threads: int) -> Self:
        """Divide `threads` among decoding, inference, compositing and encoding."""
        if threads == 1:
            return cls()
        if not is_thread_limited(threads):
            # Oversubscribe the CPUs, so that none is idle while a stage blocks.
            return cls(max(2, threads // 2), max(1, threads // 4), threads, prefetch_stage_count=3)
        stage_count, encoder_threads = min(threads - 1, 2), max(1, (threads - 2) // 2)
        # Multithreaded x264 adds a lookahead thread.
        background_threads = stage_count + (encoder_threads + 1 if encoder_threads > 1 else 0)
        return cls(threads - background_threads, 1, encoder_threads, stage_count, is_capped=True)

    @classmethod
    def for_stills(cls, threads: int, image_count: int) -> Self:
        """Divide `threads` among concurrent images, because image codecs are single-threaded."""
        worker_count = max(1, min(threads, image_count, MAX_CONCURRENT_IMAGE_COUNT))
        return cls(threads // worker_count, concurrent_input_count=worker_count)


class CpuQuota:
    """Throttles by process CPU time, for work whose thread count cannot be limited to `threads`."""

    def __init__(self, threads: int) -> None:
        self._thread_limit = threads if is_thread_limited(threads) else math.inf
        self._cpu_seconds, self._resume_time = time.process_time(), time.monotonic()

    def get_pause_seconds(self) -> float:
        """Return how long to sleep to stay within the quota. Unused quota does not accumulate."""
        cpu_seconds, now = time.process_time(), time.monotonic()
        required_seconds = (cpu_seconds - self._cpu_seconds) / self._thread_limit
        self._cpu_seconds = cpu_seconds
        self._resume_time = max(now, self._resume_time + required_seconds)
        return self._resume_time - now


@functools.cache
def limit_library_threads(threads: int) -> None:
    """Disable the process-wide thread pools of OpenCV and Pillow if `threads` is a limit."""
    if is_thread_limited(threads):
        import cv2
        import pillow_heif
        from PIL import AvifImagePlugin

        cv2.setNumThreads(1)
        pillow_heif.options.DECODE_THREADS = AvifImagePlugin.DEFAULT_MAX_THREADS = 1
