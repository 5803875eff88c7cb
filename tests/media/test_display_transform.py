import struct
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from support import assert_quadrant_colors, make_quadrants, sample_quadrants, write_video

from rmvit.core.frame import RGB
from rmvit.media.factory import open_source


def read_images(path):
    return [frame.planes[0] for frame in open_source(Path(path)).read_frames(RGB, True)]


def add_clean_aperture(path, width, height, x_offset, y_offset):
    data = bytearray(path.read_bytes())
    position = data.rindex(b"moov")
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1", b"avcC"):
        position = data.index(name, position)
        (size,) = struct.unpack_from(">I", data, position - 4)
        struct.pack_into(">I", data, position - 4, size + 40 * (name != b"avcC"))
    box = struct.pack(">I4s8i", 40, b"clap", width, 1, height, 1, x_offset, 1, y_offset, 1)
    data[position - 4 + size : position - 4 + size] = box
    path.write_bytes(data)


@pytest.mark.parametrize("quarter_turn_count", [0, 1, 2])
@pytest.mark.parametrize("aspect_ratio", [1, 2])
def test_clean_aperture_precedes_aspect_ratio_and_rotation(quarter_turn_count, aspect_ratio):
    path = write_video(
        "in.mov",
        [np.pad(make_quadrants(), ((4, 28), (32, 0), (0, 0)))] * 2,
        prepare=lambda _, stream: stream.set_display_rotation(90 * quarter_turn_count),
        sample_aspect_ratio=Fraction(aspect_ratio),
    )
    add_clean_aperture(path, 64, 48, 16, -12)
    expected = np.rot90(make_quadrants(48, 64 * aspect_ratio), quarter_turn_count)
    for image in read_images(path):
        assert image.shape == expected.shape and image.max(2).min() > 60  # no black border
        assert_quadrant_colors(image, sample_quadrants(expected))


def test_aspect_ratio_change_applies_from_its_first_frame():
    parts = [write_video("part.h264", sample_aspect_ratio=Fraction(r)).read_bytes() for r in (1, 2)]
    Path("in.h264").write_bytes(b"".join(parts))
    images = read_images("in.h264")
    assert [bool(image[:10].max() < 5) for image in images] == [False] * 10 + [True] * 10
    assert_quadrant_colors(images[-1][12:36])


def test_rotation_change_persists_until_next_keyframe():
    upright = write_video("part.h264").read_bytes()
    with av.open("part.h264") as container:
        stream = container.streams.video[0]
        description = "h264_metadata=display_orientation=insert:rotate=180"
        bitstream_filter = av.BitStreamFilterContext(description, stream)
        packets = [p for packet in container.demux() for p in bitstream_filter.filter(packet)]
    Path("in.h264").write_bytes(upright + b"".join(map(bytes, packets)) + upright)
    is_rotated = [bool(image[0, 0, 2] > 128) for image in read_images("in.h264")]
    assert is_rotated == [False] * 10 + [True] * 10 + [False] * 10


@pytest.mark.parametrize("degrees", [30, -20, 120, 200])
def test_arbitrary_rotation_is_applied(degrees):
    image = make_quadrants(64, 64)
    write_video("in.mp4", [image], prepare=lambda _, stream: stream.set_display_rotation(degrees))
    expected = cv2.warpAffine(image, cv2.getRotationMatrix2D((31.5, 31.5), degrees, 1), (64, 64))
    assert cv2.absdiff(read_images("in.mp4")[0], expected).mean() < 8
