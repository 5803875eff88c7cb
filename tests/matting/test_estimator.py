import numpy as np
import pytest
from support import make_quadrants

from rmvit.core.errors import OptionError
from rmvit.core.frame import Frame
from rmvit.core.options import MattingOptions
from rmvit.matting.estimator import Prompt
from rmvit.matting.streaming import StreamingEstimator


@pytest.fixture
def estimator():
    return StreamingEstimator(MattingOptions(downsample=0.5, device="cpu"), 1, defer_numba=True)


def test_estimate_mattes_does_not_read_ahead(estimator):
    frames = iter([Frame((make_quadrants(),), time=time) for time in range(2)])
    assert next(estimator.estimate_mattes(frames)).frame.time == 0
    assert next(frames).time == 1


def test_estimate_matte_uses_size_of_preprocessed_frame(estimator):
    frame = Frame((make_quadrants(48, 64),))
    preprocessed = estimator.preprocess_frame(frame)
    estimator.downsample = 0.25
    assert estimator.estimate_matte(preprocessed).alpha.shape == (24, 32)
    assert estimator.estimate_matte(frame).alpha.shape == (12, 16)


def test_estimate_mattes_rejects_unsupported_prompts(estimator):
    with pytest.raises(OptionError, match="StreamingEstimator supports no prompts, got 1"):
        estimator.estimate_mattes([], [Prompt(0, np.zeros((48, 64), np.uint8))])
