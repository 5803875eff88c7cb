"""Synthetic frames and mattes for the compositing tests."""

from dataclasses import replace

import numpy as np
import pytest

from rmvit.compositing.compositor import Compositor
from rmvit.compositing.matte import Matte
from rmvit.compositing.numba_blender import NumbaBlender
from rmvit.core.frame import BT709, RGB, ColorFormat, Frame
from rmvit.core.options import CompositingOptions
from rmvit.core.resize import downsample_frame, resize_image
from rmvit.media.frame_normalizer import convert_rgb_frames
from rmvit.weights.architecture import Architecture

YUV = ColorFormat(BT709, BT709, BT709, is_subsampled=True)
YUV_10_BIT = ColorFormat(BT709, BT709, BT709, bit_depth=10)
SKIN_COLOR = (200, 150, 120)
COLOR_FILTER = Architecture(guided_filter="color", guide_epsilon=1e-4)
EACH_FILTER = pytest.mark.parametrize(
    "architecture", [Architecture(), COLOR_FILTER], ids=["gray", "color"]
)


def make_frame(rgb, color_format=RGB):
    frame = Frame((np.ascontiguousarray(rgb),))
    return (
        frame
        if color_format.is_rgb
        else next(convert_rgb_frames([frame], frame.size, color_format))
    )


def convert_to_rgb(frame):
    return downsample_frame(replace(frame, alpha=None), frame.size).rgb.astype(int)


def make_matte(frame, alpha, size=None):
    size = size or frame.size
    return Matte(
        frame,
        downsample_frame(frame, size),
        resize_image(alpha.astype(np.float32), size),
    )


def create_compositor(render_background=None, **options):
    return Compositor(CompositingOptions(**options), NumbaBlender(), render_background)


def upsample_alpha(matte):
    return NumbaBlender().upsample_alpha(matte)


def make_soft_edge(foreground, background):
    """Return RGB and alpha: `foreground` on the left, fading to `background` over 16 pixels."""
    alpha = np.tile(np.clip((136 - np.arange(256)) / 16, 0, 1), (128, 1))
    return (alpha[..., None] * foreground + (1 - alpha[..., None]) * background).round().astype(
        "u1"
    ), alpha
