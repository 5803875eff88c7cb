import numpy as np

from rmvit.training.synthesis.motion import Timeline


def test_timelines_vary_speed_and_direction_and_pause():
    timelines = [Timeline(np.random.default_rng(seed)) for seed in range(60)]
    steps = [np.diff(timeline.get_frame_indices(np.arange(40.0), 10**6)) for timeline in timelines]
    assert {-5, -1, 1, 5} <= set(np.concatenate(steps))
    assert any(0 in step and abs(step).max() > 1 for step in steps)
