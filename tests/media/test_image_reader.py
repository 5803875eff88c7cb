from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import (
    assert_quadrant_colors,
    convert_and_read,
    force_opaque_alpha,
    get_manifest_name,
    list_files,
    make_quadrants,
    save_image,
)

import rmvit


def test_animation_preserves_frames_and_timestamps():
    first, *rest = (Image.fromarray(np.roll(make_quadrants(), shift, 1)) for shift in range(3))
    first.save("in.webp", save_all=True, append_images=rest, duration=[50, 200, 70], lossless=True)
    assert convert_and_read("in.webp").times == [0, 50, 250]


def test_sequence_uses_fps_preserves_indices_and_rejects_gaps():
    for index in range(7, 11):
        save_image(f"in/f{index:03}.png", make_quadrants())
    video = convert_and_read("in/f%03d.png", fps=29.97, **force_opaque_alpha())
    assert video.times == [0, 33, 67, 100]
    assert_quadrant_colors(video.frames[3])
    rmvit.convert("in/f%03d.png", "out/%d.png")
    assert list_files("out") == [
        get_manifest_name("out/%d.png"),
        "10.png",
        "7.png",
        "8.png",
        "9.png",
    ]
    Path("in/f009.png").unlink()
    with pytest.raises(rmvit.InputError, match=r"has a gap: f009\.png is missing"):
        rmvit.convert("in/f%03d.png", "gap.mp4")
