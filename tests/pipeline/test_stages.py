import itertools
import threading

import numpy as np
import pytest

from rmvit.compositing.array_blender import ArrayBlender
from rmvit.compositing.compositor import Compositor
from rmvit.compositing.matte import Matte
from rmvit.core.frame import Frame
from rmvit.core.options import CompositingOptions
from rmvit.matting.estimator import MatteEstimator, Prompt
from rmvit.pipeline.stages import QUEUE_CAPACITY, prefetch_items, run_pipeline


def test_prefetch_items_preserves_order_of_items_and_errors():
    def generate_items():
        yield from range(20)
        raise KeyError("late")

    received = []
    with pytest.raises(KeyError, match="late"):
        for item in prefetch_items(generate_items()):
            received.append(item)
    assert received == list(range(20))


def test_prefetch_items_bounds_lookahead_and_joins_on_close():
    produced, is_full, thread_count = [], threading.Event(), threading.active_count()

    def generate_items():
        for index in itertools.count():
            produced.append(index)
            # One item consumed, a full queue, and one item blocked in `put`.
            if len(produced) == QUEUE_CAPACITY + 2:
                is_full.set()
            yield index

    stage = prefetch_items(generate_items())
    assert next(stage) == 0
    is_full.wait()
    stage.close()
    assert len(produced) == QUEUE_CAPACITY + 2
    assert threading.active_count() == thread_count


class LookaheadEstimator(MatteEstimator):
    """Reads every frame first, then yields opaque mattes from the prompted frame onward."""

    downsample, blender = None, ArrayBlender()

    def estimate_mattes(self, frames, prompts=()):
        for index, frame in enumerate(list(frames)):
            alpha = np.full(frame.size, index >= prompts[0].frame_index, np.float32)
            yield Matte(frame, frame.downsampled, alpha)

    def estimate_matte(self, frame):
        raise NotImplementedError


@pytest.mark.parametrize("stage_count", range(4))
def test_run_pipeline_supports_lookahead_and_prompts(stage_count):
    estimator, prompts = LookaheadEstimator(), [Prompt(7, np.full((8, 8), 255, np.uint8))]
    frames = (Frame((np.zeros((8, 8, 3), np.uint8),), time=time) for time in range(12))
    compositor = Compositor(CompositingOptions(), estimator.blender)
    with run_pipeline(frames, estimator, compositor, stage_count, prompts) as results:
        actual = [(result.time, result.alpha[0, 0]) for result in results]
    assert actual == [(time, 255 * (time >= 7)) for time in range(12)]
