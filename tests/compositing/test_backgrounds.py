from dataclasses import replace

import cv2
import numpy as np
import pytest
from compositing.helpers import (
    YUV,
    convert_to_rgb,
    create_compositor,
    make_frame,
    make_matte,
    make_soft_edge,
)

from rmvit.compositing.backgrounds import create_blur_renderer, resize_to_cover
from rmvit.core.frame import RGB


@pytest.mark.parametrize("color_format", [RGB, YUV])
def test_blur_excludes_foreground_colors(color_format):
    rgb, alpha = make_soft_edge((255, 0, 0), (60, 60, 60))
    result = create_compositor(create_blur_renderer(3))(
        make_matte(make_frame(rgb, color_format), alpha)
    )
    assert abs(convert_to_rgb(result)[:, 138:] - 60).max() <= 3


def test_blur_excludes_transparent_source_pixels():
    frame = replace(make_frame(np.full((32, 32, 3), 200, np.uint8)), alpha=np.zeros((32, 32), "u1"))
    result = create_compositor(create_blur_renderer(3))(make_matte(frame, np.zeros((32, 32))))
    assert not result.planes[0].any()


def test_blur_increases_with_strength():
    stripes = np.tile((np.arange(512) // 16 % 2 * 200).astype("u1")[:, None], (64, 1, 3))
    matte = make_matte(make_frame(stripes), np.zeros((64, 512)))
    weak, strong = (
        convert_to_rgb(create_compositor(create_blur_renderer(s))(matte)).std() for s in (0.5, 3)
    )
    assert stripes.std() > weak > 5 * strong


@pytest.mark.parametrize("size", [(60, 200), (200, 60)])
def test_resize_to_cover_preserves_aspect_ratio(size):
    image = cv2.circle(np.zeros((101, 101, 3), np.uint8), (50, 50), 10, (255, 255, 255), -1)
    (plane,) = resize_to_cover(make_frame(image), make_frame(np.zeros((*size, 3), np.uint8)))
    assert plane.shape == (*size, 3)
    spans = [np.count_nonzero((plane[..., 0] > 127).any(axis)) for axis in (0, 1)]
    assert spans == pytest.approx([41, 41], abs=2)
