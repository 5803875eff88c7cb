from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from compositing.helpers import (
    EACH_FILTER,
    YUV,
    YUV_10_BIT,
    create_compositor,
    make_frame,
    make_matte,
    upsample_alpha,
)
from hypothesis import given
from hypothesis import strategies as st

from rmvit.backends.torch_blender import TorchBlender
from rmvit.compositing.array_blender import ArrayBlender
from rmvit.core.frame import RGB


@given(st.integers(2, 80), st.integers(2, 80), st.sampled_from([RGB, YUV, YUV_10_BIT]))
def test_refine_and_blend_matches_separate_steps(height, width, color_format):
    rng = np.random.default_rng(0)
    frame, background = (
        make_frame(rng.integers(0, 256, (height, width, 3), "u1"), color_format) for _ in "ab"
    )
    matte = make_matte(frame, rng.uniform(-2, 3, (3, 3)), (height // 2, width // 2))
    matte = replace(matte, alpha=matte.alpha.clip(0, 1))
    result = create_compositor(lambda *_: background.planes, despill="off")(matte)
    assert np.array_equal(result.alpha, upsample_alpha(matte))
    for level, expected in ((255, frame), (0, background)):
        is_constant = result.alpha == level
        assert np.array_equal(result.planes[0][is_constant], expected.planes[0][is_constant])


@EACH_FILTER
@pytest.mark.parametrize("color_format", [RGB, YUV, YUV_10_BIT])
@pytest.mark.parametrize(
    "create_blender", [ArrayBlender, lambda: TorchBlender(torch.device("cpu"))]
)
@given(st.integers(2, 80), st.integers(2, 80), st.booleans(), st.sampled_from([0, 1.5]))
def test_blenders_produce_identical_output(
    architecture, create_blender, color_format, height, width, is_straight, feather
):
    rng = np.random.default_rng(height)
    frame, background = (
        make_frame(rng.integers(0, 256, (height, width, 3), "u1"), color_format) for _ in "ab"
    )
    matte = make_matte(frame, rng.uniform(-2, 3, (3, 3)), (height // 2, width // 2))
    matte = replace(matte, alpha=matte.alpha.clip(0, 1), architecture=architecture)
    compositor = create_compositor(
        None if is_straight else lambda *_: background.planes, feather=feather
    )
    with mock.patch("rmvit.compositing.array_blender.CHUNK_PIXEL_COUNT", 500):
        expected, result = compositor(matte), replace(compositor, blender=create_blender())(matte)
    for actual_array, expected_array in zip(
        (result.alpha, *result.planes), (expected.alpha, *expected.planes), strict=True
    ):
        np.testing.assert_array_equal(actual_array, expected_array, strict=True)
