from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import (
    force_alpha,
    list_files,
    load_image,
    make_quadrants,
    read_video,
    save_image,
    write_video,
)

import rmvit
from rmvit.pipeline.compositor_factory import parse_background

COLOR_FRAGMENTS = st.sampled_from(
    [*"#,%() .-0f٤\0/", "255", "256", "1e9", "rgb(", "rgba(", "hsl(", "hsv(", "red", "9" * 400]
)


@settings(max_examples=300)
@given(st.lists(COLOR_FRAGMENTS, max_size=8).map("".join) | st.text())
@example("hsl(" + "9" * 400 + ",1%,1%)")
@example("hsl(0,900%,50%)")
@example("rgb(" + "9" * 400 + "%,1%,1%)")
@example("a\0")
@example("9" * 5000 + ",0,0")
@example("")
def test_parse_background_returns_valid_value_or_raises(text):
    try:
        result = parse_background(text)
    except (rmvit.OptionError, rmvit.InputError) as error:
        assert "background" in str(error)
    else:
        is_color = isinstance(result, tuple) and len(result) == 3 and set(result) <= {*range(256)}
        assert is_color or result in ("blur", "transparent") or result.exists()


@given(st.tuples(*[st.integers(0, 255)] * 3))
def test_color_notations_are_equivalent(color):
    for template in ("{},{},{}", "{}, {}, {}", "#{:02x}{:02X}{:02x}", "rgb({},{},{})"):
        assert parse_background(template.format(*color)) == color


def make_moving_bar(frame_count=8):
    """Return RGB frames in which frame i is white from column 8 * i, for 8 columns."""
    frames = np.zeros((frame_count, 48, 64, 3), np.uint8)
    for index, frame in enumerate(frames):
        frame[:, 8 * index : 8 * index + 8] = 255
    return list(frames)


def convert_and_find_bars(**options):
    rmvit.convert("in.mp4", "out/%d.png", **options)
    alphas = [load_image(path)[24, 4::8, 3] for path in sorted(Path("out").glob("*.png"))]
    return [np.flatnonzero(alpha != np.median(alpha)).tolist() for alpha in alphas]


@pytest.mark.parametrize("start_index", [0, 3])
@pytest.mark.parametrize("mask", ["mask.mkv", "mask/%d.png"])
def test_moving_mask_follows_input_timeline(mask, start_index):
    times = list(range(0, 900, 100))
    write_video("in.mp4", [np.zeros((48, 64, 3), np.uint8)] * 8, times=times)
    write_video("mask.mkv", make_moving_bar(), codec="ffv1", pix_fmt="bgra", times=times)
    for index, image in enumerate(make_moving_bar()):
        save_image(f"mask/{index}.png", image)
    bars = convert_and_find_bars(keep=mask, start=start_index / 10)
    assert bars == [[index] for index in range(start_index, 8)]


def test_moving_drop_mask_overrides_single_frame_video_mask():
    write_video("in.mp4", [make_quadrants()] * 8)
    keep = write_video("keep.mkv", [np.full((48, 64, 3), 255, np.uint8)], codec="ffv1")
    drop = write_video("drop.mkv", make_moving_bar(), codec="ffv1")
    assert convert_and_find_bars(keep=keep, drop=drop) == [[index] for index in range(8)]


def test_mask_shorter_than_input_is_rejected():
    mask = write_video("mask.mkv", make_moving_bar(4))
    with pytest.raises(rmvit.InputError, match=r"shorter than the input: it ends after 0\.16 s"):
        rmvit.convert(write_video("in.mp4"), "out.mp4", keep=mask)
    assert list_files() == ["in.mp4", "mask.mkv"]


@pytest.mark.parametrize("output", ["out.mov", "out.webm", "out/%d.png"])
@pytest.mark.parametrize("background", ["title.png", "title.mkv"])
def test_background_alpha_is_preserved_and_excluded_from_matte(output, background):
    title = np.full((48, 64, 4), (0, 0, 200, 0), np.uint8)
    title[16:32, :, 3], title[32:, :, 3] = 102, 255
    save_image("title.png", title)
    write_video("title.mkv", [title] * 2, codec="ffv1", pix_fmt="bgra")
    write_video("in.mp4", [np.full((48, 64, 3), (200, 0, 0), np.uint8)] * 2)
    alpha = np.tile(np.repeat([0, 102, 255, 255], 16), (48, 1))
    rmvit.convert("in.mp4", output, background=background, matte="m/%d.png", **force_alpha(alpha))
    image = load_image("out/1.png") if "%" in output else read_video(output, "rgba").frames[1]
    expected = [
        [(0, 0, 0, 0), (200, 0, 0, 102), (200, 0, 0, 255)],
        [(0, 0, 200, 102), (125, 0, 75, 163), (200, 0, 0, 255)],
        [(0, 0, 200, 255), (80, 0, 120, 255), (200, 0, 0, 255)],
    ]
    np.testing.assert_allclose(image[8::16, 8:48:16], expected, atol=8)
    np.testing.assert_array_equal(load_image("m/1.png"), alpha)
