import numpy as np
import pytest
from compositing.helpers import (
    SKIN_COLOR,
    YUV,
    YUV_10_BIT,
    convert_to_rgb,
    create_compositor,
    make_frame,
    make_matte,
    make_soft_edge,
)

from rmvit.core.frame import RGB


@pytest.mark.parametrize("color_format", [RGB, YUV, YUV_10_BIT])
def test_compositor_removes_original_background_from_soft_edges(color_format):
    rgb, alpha = make_soft_edge(SKIN_COLOR, (250, 0, 250))
    matte, white = (
        make_matte(make_frame(rgb, color_format), alpha),
        make_frame(np.full_like(rgb, 255), color_format),
    )
    cutout = convert_to_rgb(create_compositor()(matte))
    assert (
        abs(cutout[:, :132] - SKIN_COLOR).max()
        < 12
        < 100
        < abs(rgb[:, :132].astype(int) - SKIN_COLOR).max()
    )
    assert cutout[:, 138:].max() <= 1
    composite = convert_to_rgb(create_compositor(lambda *_: white.planes)(matte))
    assert abs(composite - make_soft_edge(SKIN_COLOR, (255, 255, 255))[0]).max() < 12


@pytest.mark.parametrize("choke", [3, -4])
def test_choke_shifts_edge_by_pixel_count(choke):
    rgb, alpha = make_soft_edge(SKIN_COLOR, (0, 0, 0))
    result = create_compositor(choke=choke)(make_matte(make_frame(rgb), alpha > 0.5))
    assert np.count_nonzero(result.alpha[64]) == 128 - choke


def test_feather_softens_edge_without_moving_it():
    rgb, alpha = make_soft_edge(SKIN_COLOR, (0, 0, 0))
    row = create_compositor(feather=3)(make_matte(make_frame(rgb), alpha > 0.5)).alpha[64]
    assert np.count_nonzero(row > 127) == 128 and np.count_nonzero((row > 20) & (row < 235)) == 8
