import numpy as np
import pytest

from rmvit.compositing.array_blender import ArrayBlender
from rmvit.core.frame import Frame
from rmvit.core.resize import resize_image
from rmvit.matting.temporal_filter import TemporalFilter


def test_smooth_alpha_filters_only_static_regions():
    rng, temporal_filter = np.random.default_rng(0), TemporalFilter()
    mattes = []
    for index in range(60):
        rgb = rng.normal(100, 3, (32, 64, 3)).astype(np.uint8)
        rgb[:, 40:] += 40 * (index % 2)
        alpha = rng.uniform(0.4, 0.6, (32, 64)).astype(np.float32)
        mattes.append(temporal_filter.smooth_alpha(Frame((rgb,)), rgb, alpha, ArrayBlender()))
        assert np.array_equal(mattes[-1][:, 38:], alpha[:, 38:])
    flicker = abs(np.diff(mattes, axis=0))
    assert flicker[..., :32].mean() < flicker[..., 40:].mean() / 4
    assert (
        temporal_filter.smooth_alpha(Frame((rgb,)), rgb, np.zeros_like(alpha), ArrayBlender()).max()
        <= 0.2 + 1e-6
    )


@pytest.mark.parametrize("noise_std", [0, 2, 5])
def test_noise_estimate_excludes_motion(noise_std):
    rng, temporal_filter = np.random.default_rng(0), TemporalFilter()
    for index in range(2):
        luma = rng.normal(100, noise_std, (256, 512, 1)).round().astype(np.uint8)
        luma[:, 300:] += 40 * index
        frame = Frame((luma.repeat(3, 2),))
        rgb, alpha = resize_image(frame.planes[0], (64, 128)), np.zeros((64, 128), np.float32)
        temporal_filter.smooth_alpha(frame, rgb, alpha, ArrayBlender())
    assert 255 * temporal_filter.noise_std == pytest.approx(noise_std, rel=0.1)
