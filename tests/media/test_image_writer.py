from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import (
    assert_quadrant_colors,
    force_alpha,
    force_opaque_alpha,
    get_manifest_name,
    list_files,
    load_image,
    make_quadrants,
    save_image,
    write_video,
)

import rmvit


@pytest.mark.parametrize("output", ["out.png", "out.webp", "out.jpg"])
def test_exif_and_xmp_location_is_removed(output):
    exif = Image.Exif()
    exif.get_ifd(0x8825)[27] = "a private location"
    rmvit.convert(
        save_image("in.jpg", make_quadrants(), exif=exif, xmp=b"a private location"), output
    )
    assert b"private" in Path("in.jpg").read_bytes() and b"private" not in Path(output).read_bytes()


@pytest.mark.parametrize("output", ["out.png", "out.webp"])
def test_alpha_is_lossless_and_transparent_pixels_are_cleared(output):
    alpha = np.tile(np.repeat([0, 0, 100, 255], 16), (48, 1))
    rmvit.convert(
        save_image("in.png", make_quadrants()), output, matte="matte.png", **force_alpha(alpha)
    )
    assert np.array_equal(load_image(output)[..., 3], alpha) and np.array_equal(
        load_image("matte.png"), alpha
    )
    transparent_colors = load_image(output)[:, :12, :3]
    assert np.ptp(transparent_colors.reshape(-1, 3), axis=0).max() < 8


def test_overwriting_with_shorter_sequence_removes_stale_frames():
    save_image("out/cover.png", make_quadrants())
    rmvit.convert(write_video("in.mp4"), "out/%04d.png", **force_opaque_alpha())
    assert len(list_files("out")) == 12
    assert_quadrant_colors(load_image("out/0009.png"))
    with pytest.raises(rmvit.OutputError, match="exists"):
        rmvit.convert("in.mp4", "out/%04d.png", end=0.08)
    rmvit.convert("in.mp4", "out/%04d.png", end=0.08, overwrite=True)
    assert list_files("out") == [
        get_manifest_name("out/%04d.png"),
        "0000.png",
        "0001.png",
        "cover.png",
    ]


def test_still_writer_rejects_multiple_frames():
    with pytest.raises(rmvit.OptionError, match=r"name a sequence, such as out/%04d\.png"):
        rmvit.convert(write_video("in.mp4"), "out.png")
    assert list_files() == ["in.mp4"]
