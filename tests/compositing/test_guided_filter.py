from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from compositing.helpers import (
    COLOR_FILTER,
    EACH_FILTER,
    YUV,
    YUV_10_BIT,
    make_frame,
    make_matte,
    make_soft_edge,
    upsample_alpha,
)
from hypothesis import given
from hypothesis import strategies as st

from rmvit.compositing.matte import Matte
from rmvit.core.resize import downsample_frame, resize_image
from rmvit.model.guided_filter import refine_alpha


@EACH_FILTER
def test_noise_std_smooths_edge_without_moving_it(architecture):
    rgb, alpha = make_soft_edge(np.full(3, 130), np.full(3, 100))
    noise = np.random.default_rng(0).normal(0, 3, (128, 256, 1))
    matte = make_matte(make_frame((rgb + noise).round().astype("u1")), alpha, (32, 64))
    matte = replace(matte, architecture=architecture)
    before, after = upsample_alpha(matte), upsample_alpha(replace(matte, noise_std=3 / 255))
    assert after.std(0).sum() < before.std(0).sum() / 3
    assert abs(after.mean(0) - 255 * alpha[0]).max() < 20


@EACH_FILTER
@given(st.integers(1, 90), st.integers(1, 90), st.floats(0.1, 0.95), st.integers(0, 99))
def test_upsample_alpha_matches_model_guided_filter(architecture, height, width, scale, seed):
    rng = np.random.default_rng(seed)
    size = max(1, int(height * scale)), max(1, int(width * scale))
    if size == (height, width):
        return
    frame = make_frame(rng.integers(0, 256, (height, width, 3), np.uint8))
    alpha = resize_image(rng.uniform(-2, 3, (3, 3)).astype(np.float32), size).clip(0, 1)
    matte = Matte(frame, downsample_frame(frame, size), (alpha * 255).round() / 255)
    matte = replace(matte, architecture=architecture)
    small, full = (
        torch.tensor(x).permute(2, 0, 1)[None] / 255
        for x in (matte.downsampled.rgb, frame.planes[0])
    )
    expected = refine_alpha(small, torch.tensor(matte.alpha)[None, None], full, architecture)[
        0, 0
    ].numpy()
    assert abs(upsample_alpha(matte) - 255 * expected).max() < 1.5


@EACH_FILTER
@pytest.mark.parametrize("color_format", [YUV, YUV_10_BIT, replace(YUV_10_BIT, is_subsampled=True)])
@pytest.mark.parametrize("size", [(40, 60), (41, 59)])
def test_guided_filter_on_ycbcr_matches_filter_on_rgb(architecture, color_format, size):
    rng = np.random.default_rng(0)
    frame = make_frame(rng.integers(0, 256, (*size, 3), np.uint8), color_format)
    alpha = rng.integers(0, 256, (16, 24)).astype(np.float32) / 255
    matte = Matte(
        frame,
        downsample_frame(frame, alpha.shape),
        alpha,
        architecture=architecture,
    )
    luma, *chroma = frame.planes
    factor = 1 + color_format.is_subsampled
    chroma = [plane.repeat(factor, 0).repeat(factor, 1)[: size[0], : size[1]] for plane in chroma]
    small, full = (
        torch.tensor(cv2.transform(values.astype("f4"), color_format.to_rgb_matrix / 255)).permute(
            2, 0, 1
        )[None]
        for values in (matte.downsampled.colors, np.dstack([luma, *chroma]))
    )
    expected = refine_alpha(small, torch.tensor(alpha)[None, None], full, architecture)[
        0, 0
    ].numpy()
    assert abs(upsample_alpha(matte) - 255 * expected).max() < 1.5


def test_color_filter_recovers_edge_between_colors_of_equal_luma():
    alpha = cv2.circle(np.zeros((128, 128), np.uint8), (64, 64), 40, 255, -1) / 255
    rgb = np.where(alpha[..., None], (200, 80, 100), (32, 130, 100)).astype(np.uint8)
    matte = make_matte(make_frame(rgb), alpha, (32, 32))
    gray_error, color_error = (
        abs(upsample_alpha(variant) / 255 - alpha).mean()
        for variant in (matte, replace(matte, architecture=COLOR_FILTER))
    )
    assert color_error < gray_error / 5
