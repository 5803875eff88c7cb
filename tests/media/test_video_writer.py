from pathlib import Path

import cv2
import numpy as np
import pytest
from support import (
    QUADRANT_COLORS,
    assert_quadrant_colors,
    convert_and_read,
    force_alpha,
    force_opaque_alpha,
    force_transparent_alpha,
    make_quadrants,
    read_video,
    save_image,
    write_10_bit_video,
    write_video,
)

import rmvit
from rmvit.evaluation.metrics import compute_mad

ALPHA_STEPS = np.tile(np.repeat([0, 0, 128, 255], 16), (48, 1))


@pytest.mark.parametrize(
    ("output", "codec", "tolerance"), [("out.mov", "prores", 1), ("out.webm", "vp9", 2)]
)
def test_cutout_has_straight_alpha(output, codec, tolerance):
    video = convert_and_read(
        write_video("in.mp4"), output, "rgba", despill="off", **force_alpha(ALPHA_STEPS)
    )
    frame = video.frames[4].astype(int)
    assert video.codec == codec and video.times == list(range(0, 400, 40))
    np.testing.assert_allclose(frame[:, 8::16, 3], ALPHA_STEPS[:, 8::16], atol=tolerance)
    np.testing.assert_allclose(frame[8, 56, :3], QUADRANT_COLORS[1], atol=5)
    # ProRes preserves 0 and 255 exactly. VP9's alpha is lossy.
    assert frame[:, :24, 3].max() < tolerance and frame[:, 56:, 3].min() > 255 - tolerance
    assert frame[8, 40, 1] > 150  # not premultiplied
    assert frame[:, :24, :3].max() <= 3  # source colors are cleared where alpha is 0


def test_prores_preserves_10_bit_depth():
    ramp = np.tile(np.arange(500, 564, dtype=np.uint16), (48, 1))
    write_10_bit_video("in.mkv", [ramp, *[np.full_like(ramp, 512)] * 2])
    video_frame = convert_and_read("in.mkv", "out.mov", **force_opaque_alpha()).first
    luma = np.frombuffer(video_frame.planes[0], np.uint16).reshape(48, -1)[:, :64] / 4  # 12 bits
    assert abs(luma - ramp).mean() < 0.5


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv", "out.gif"])
def test_opaque_formats_default_to_green_background(output):
    assert_quadrant_colors(
        convert_and_read(write_video("in.mp4"), output, **force_transparent_alpha()).frames[-1],
        [(0, 255, 0)] * 4,
        3,
    )


@pytest.mark.parametrize("color", ["#cc6633", "204,102,51", (204, 102, 51), "rgb(204,102,51)"])
def test_background_color_makes_alpha_format_opaque(color):
    frame = convert_and_read(
        write_video("in.mp4"), "out.mov", "rgba", background=color, **force_transparent_alpha()
    ).frames[0]
    assert_quadrant_colors(frame, [(204, 102, 51)] * 4, 2)
    assert frame[..., 3].min() == 255


def test_image_background_is_composited():
    background = save_image("background.png", make_quadrants(300, 200)[::-1])
    assert_quadrant_colors(
        convert_and_read(
            write_video("in.mp4"), background=background, **force_transparent_alpha()
        ).frames[5],
        QUADRANT_COLORS[[2, 3, 0, 1]],
    )


def test_video_background_loops_at_its_own_frame_rate():
    gray_frames = [np.full((32, 32, 3), 60 * n, np.uint8) for n in range(3)]
    write_video("background.mp4", gray_frames, times=[0, 80, 160, 240], origin=2)
    video = convert_and_read(
        write_video("in.mp4"), background="background.mp4", **force_transparent_alpha()
    )
    assert [round(frame.mean() / 60) for frame in video.frames] == [0, 0, 1, 1, 2, 2, 0, 0, 1, 1]


@pytest.mark.parametrize("name", ["matte.mp4", "matte.mkv", "matte.mov", "matte.webm"])
def test_matte_output_matches_matter_alpha(name, sample_frames):
    frames = [cv2.resize(rgb, (720, 720)) for rgb in sample_frames[:6]]
    rmvit.convert(write_video("in.mp4", frames, colorspace=1), "out.mp4", matte=name)
    matter, video = rmvit.Matter(), read_video(name, "gray")
    assert video.times == read_video("out.mp4").times
    errors = [
        compute_mad(actual, matter.alpha(rgb))
        for rgb, actual in zip(read_video("in.mp4").frames, video.frames, strict=True)
    ]
    assert np.mean(errors) <= 1


def test_mkv_matte_is_lossless_and_full_range():
    alpha = np.random.default_rng(0).integers(0, 256, (48, 64))
    rmvit.convert(write_video("in.mp4"), "out.mp4", matte="matte.mkv", **force_alpha(alpha))
    assert np.array_equal(read_video("matte.mkv", "gray").frames, [alpha] * 10)


@pytest.mark.parametrize("output", ["out.mp4", "out.webm"])
def test_higher_quality_increases_size_and_reduces_error(output, sample_frames):
    write_video("in.mp4", [rgb[100:148, 180:244].copy() for rgb in sample_frames[:10]])
    sizes, errors = [], []
    for quality in (20, 90):
        video = convert_and_read(
            "in.mp4",
            output,
            background="black",
            quality=quality,
            overwrite=True,
            **force_opaque_alpha(),
        )
        sizes.append(Path(output).stat().st_size)
        errors.append(abs(np.subtract(video.frames, read_video("in.mp4").frames, dtype=int)).mean())
    assert sizes[0] < sizes[1] and errors[0] > errors[1]


@pytest.mark.parametrize("size", [(1, 1), (25, 33)])
@pytest.mark.parametrize("output", ["out.mp4", "out.mov", "out.webm", "out.gif"])
def test_odd_dimensions_are_padded_only_for_h264(size, output):
    write_video("in.mkv", [make_quadrants(*size)] * 2, codec="ffv1", pix_fmt="yuv444p")
    frame = convert_and_read("in.mkv", output, **force_opaque_alpha(*size)).frames[1]
    assert frame.shape[:2] == tuple(side + (output == "out.mp4") for side in size)
    np.testing.assert_allclose(frame[-1, -1], make_quadrants(*size)[-1, -1], atol=8)
