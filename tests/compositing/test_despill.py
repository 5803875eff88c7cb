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

from rmvit.core.frame import RGB


@pytest.mark.parametrize("color_format", [RGB, YUV])
@pytest.mark.parametrize(
    ("screen", "channel", "mode"), [((20, 200, 50), 1, "green"), ((10, 60, 210), 2, "blue")]
)
def test_despill_removes_screen_color(color_format, screen, channel, mode):
    rgb, alpha = make_soft_edge((120, 120, 120), screen)
    rgb[:, :40, channel] += 40  # clothes
    rgb[:, 119:128, channel] += 40  # spill

    def measure_excess(despill, column):
        result = create_compositor(despill=despill)(
            make_matte(make_frame(rgb, color_format), alpha)
        )
        color = convert_to_rgb(result)[64, column]
        return color[channel] - np.delete(color, channel).max()

    assert measure_excess("off", 122) > 30 and measure_excess("auto", 122) < 6
    assert measure_excess("auto", 20) > 35 and measure_excess(mode, 20) < 4


def test_auto_despill_preserves_edges_of_screen_colored_clothes():
    rgb, alpha = make_soft_edge((40, 70, 160), (10, 60, 210))
    result = create_compositor()(make_matte(make_frame(rgb), alpha))
    assert abs(convert_to_rgb(result)[:, :130] - (40, 70, 160)).max() < 4


def test_auto_despill_is_noop_without_screen():
    rgb, alpha = make_soft_edge((40, 160, 60), (110, 150, 220))  # a green shirt against the sky
    matte = make_matte(make_frame(rgb), alpha)
    auto, off = (create_compositor(despill=mode)(matte).planes for mode in ("auto", "off"))
    assert np.array_equal(auto, off)
