from fractions import Fraction

import numpy as np
import pytest
from support import (
    assert_quadrant_colors,
    convert_and_read,
    force_opaque_alpha,
    make_quadrants,
    read_video,
    sample_quadrants,
    write_10_bit_video,
    write_video,
)

from rmvit.core.frame import BT709, BT2020, HLG, PQ, ColorFormat, Frame
from rmvit.media.frame_normalizer import convert_rgb_frames


@pytest.mark.parametrize("quarter_turn_count", range(4))
@pytest.mark.parametrize("mirror", [False, True])
def test_rotation_and_mirroring_are_applied(quarter_turn_count, mirror):
    write_video(
        "in.mp4",
        prepare=lambda _, stream: stream.set_display_rotation(
            90 * quarter_turn_count, hflip=mirror
        ),
    )
    expected = np.rot90(make_quadrants(), quarter_turn_count)[:, :: -1 if mirror else 1]
    video = convert_and_read("in.mp4", **force_opaque_alpha(*expected.shape[:2]))
    assert video.frames[0].shape == expected.shape and video.first.rotation == 0
    assert_quadrant_colors(video.frames[0], sample_quadrants(expected))


@pytest.mark.parametrize(
    ("aspect_ratio", "size"), [(Fraction(3, 2), (48, 96)), (Fraction(3, 4), (64, 64))]
)
def test_sample_aspect_ratio_is_applied(aspect_ratio, size):
    write_video("in.mp4", sample_aspect_ratio=aspect_ratio)
    frame = convert_and_read("in.mp4", **force_opaque_alpha(*size)).frames[0]
    assert frame.shape[:2] == size
    assert_quadrant_colors(frame)


def test_interlaced_video_is_deinterlaced():
    frames = np.zeros((6, 48, 64, 3), np.uint8)
    for index, frame in enumerate(frames):  # a bar that moves between the fields
        frame[0::2, 8 * index : 8 * index + 12] = frame[1::2, 8 * index + 4 : 8 * index + 16] = 255
    write_video("in.mp4", list(frames), options={"crf": "4", "x264-params": "tff=1"})
    video = convert_and_read("in.mp4", **force_opaque_alpha())
    assert video.times == [0, 40, 80, 120, 160, 200]
    before, after = (
        abs(np.diff(v.frames[3][4:-4].astype(int), axis=0)).mean()
        for v in (read_video("in.mp4"), video)
    )
    assert after < before / 10


@pytest.mark.parametrize(
    "tags",
    [
        {"colorspace": 1, "color_range": 1},
        {"colorspace": 1, "color_range": 2},
        {"colorspace": 6, "color_range": 1},
        {"colorspace": 9, "color_range": 1, "color_primaries": 1, "pix_fmt": "yuv420p10le"},
        {"codec": "mjpeg", "pix_fmt": "yuvj422p", "qmax": 2},
        {"codec": "png", "pix_fmt": "rgb24"},
    ],
)
@pytest.mark.parametrize("output", ["out.mp4", "out.mov"])
def test_colors_are_preserved(tags, output):
    write_video("in.mov", **tags)
    video = convert_and_read("in.mov", output, **force_opaque_alpha())
    assert_quadrant_colors(video.frames[0])
    assert video.first.colorspace in (1, 5, 6, 9) and video.first.color_range == 1


def write_hdr_video(path, transfer):
    """Write the quadrant image, converted to HDR."""
    frame = next(
        convert_rgb_frames(
            [Frame((make_quadrants(),))], (48, 64), ColorFormat(BT2020, BT2020, transfer, 10)
        )
    )
    write_10_bit_video(
        path, frame.planes, colorspace=9, color_primaries=9, color_trc=transfer, color_range=1
    )


@pytest.mark.parametrize("transfer", [HLG, PQ])
def test_hdr_is_tone_mapped_for_8_bit_output(transfer):
    write_hdr_video("in.mkv", transfer)
    video = convert_and_read("in.mkv", **force_opaque_alpha())
    assert (video.first.colorspace, video.first.color_primaries, video.first.color_trc) == (
        BT709,
    ) * 3

    def measure_saturation(colors):  # 0.81 for the SDR source
        return (np.ptp(colors[:3], axis=1) / colors[:3].max(1)).mean()

    original, mapped = (sample_quadrants(each.frames[0]) for each in (read_video("in.mkv"), video))
    assert measure_saturation(original) < 0.7 < measure_saturation(mapped)
    assert 215 < mapped[3].min() <= mapped[3].max() < 230  # 225 in the SDR source
    assert (sample_quadrants(video.frames[0])[:3].argmax(1) == [0, 1, 2]).all()


def test_hdr_is_preserved_in_prores():
    write_hdr_video("in.mkv", HLG)
    video = convert_and_read("in.mkv", "out.mov", **force_opaque_alpha())
    assert (video.first.colorspace, video.first.color_primaries, video.first.color_trc) == (
        9,
        9,
        HLG,
    )
    assert_quadrant_colors(video.frames[0], sample_quadrants(read_video("in.mkv").frames[0]), 2)
