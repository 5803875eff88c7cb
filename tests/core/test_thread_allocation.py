import itertools
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support import load_image, make_quadrants, write_video

import rmvit
from rmvit.core import thread_allocation
from rmvit.core.thread_allocation import CpuQuota, ThreadAllocation


@pytest.fixture(autouse=True)
def mock_cpu_count(monkeypatch):
    monkeypatch.setattr(thread_allocation, "get_cpu_count", lambda: 32)


@pytest.mark.parametrize("output_count", [1, 2])
def test_for_video_respects_thread_limit(output_count):
    for threads in range(1, 32):
        allocation = ThreadAllocation.for_video(threads)
        encoder_threads = allocation.get_threads_per_encoder(output_count)
        pipeline_threads = (
            allocation.prefetch_stage_count + 1
        )  # includes the thread that calls the network
        library_threads = (
            allocation.network_threads
            - 1
            + allocation.decoder_threads
            - 1
            + output_count * (encoder_threads + 1) * (encoder_threads > 1)
        )
        assert threads / 2 <= pipeline_threads + library_threads <= threads


def test_for_stills_respects_thread_limit():
    for threads, image_count in itertools.product(range(1, 32), (0, 1, 3, 200)):
        allocation = ThreadAllocation.for_stills(threads, image_count)
        assert (
            threads / 2 < allocation.network_threads * allocation.concurrent_input_count <= threads
        )


def test_for_video_scales_with_cpu_count():
    allocation = ThreadAllocation.for_video(32)
    assert (
        allocation.network_threads,
        allocation.decoder_threads,
        allocation.encoder_threads,
        allocation.prefetch_stage_count,
    ) == (16, 8, 32, 3)


def test_cpu_quota_throttles_without_accumulating_idle_time(monkeypatch):
    clock = {"monotonic": 0.0, "process_time": 0.0}
    monkeypatch.setattr(
        thread_allocation, "time", mock.Mock(**{name: partial(clock.get, name) for name in clock})
    )
    capped, uncapped = CpuQuota(2), CpuQuota(32)
    clock.update(monotonic=100, process_time=1)
    assert capped.get_pause_seconds() == 0
    clock.update(monotonic=101, process_time=4)
    assert (capped.get_pause_seconds(), uncapped.get_pause_seconds()) == (0.5, 0)


def test_output_is_independent_of_prefetch_stage_count(monkeypatch):
    monkeypatch.setattr(thread_allocation, "get_cpu_count", lambda: 4)
    write_video("in.mp4", [np.roll(make_quadrants(), shift, 1) for shift in range(12)])
    results = []
    for threads in range(1, 5):
        rmvit.convert("in.mp4", f"{threads}/%02d.png", background="blur", threads=threads)
        paths = sorted(Path(f"{threads}").glob("*.png"))
        results.append([load_image(path).astype(int) for path in paths])
    assert len(results[0]) == 12 and abs(np.diff(results, axis=0)).max() <= 2
