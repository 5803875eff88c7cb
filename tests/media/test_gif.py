import numpy as np
import pytest
from support import (
    assert_quadrant_colors,
    convert_and_read,
    force_opaque_alpha,
    make_quadrants,
    write_video,
)


def test_palette_is_recomputed_for_small_new_object():
    frames = [make_quadrants() for _ in range(4)]
    frames[3][4:10, 4:10] = (255, 160, 0)
    source = write_video("in.mkv", frames, codec="ffv1", pix_fmt="bgr0")
    video = convert_and_read(source, "out.gif", **force_opaque_alpha())
    np.testing.assert_allclose(video.frames[3][7, 7], (255, 160, 0), atol=8)


def test_high_frame_rate_is_reduced_and_duration_preserved():
    frames = [np.roll(make_quadrants(), shift, 1) for shift in range(30)]
    video = convert_and_read(
        write_video("in.mp4", frames, times=list(range(0, 310, 10))),
        "out.gif",
        **force_opaque_alpha(),
    )
    assert video.times == list(range(0, 300, 20)) and video.seconds == pytest.approx(0.3)
    assert_quadrant_colors(video.frames[0], tolerance=8)
