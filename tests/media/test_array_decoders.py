from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from support import assert_quadrant_colors, convert_and_read, force_opaque_alpha, make_quadrants

import rmvit
from rmvit.media.image_decoder import read_still

LINEAR_QUADRANTS = (((make_quadrants() / 255 + 0.055) / 1.055) ** 2.4).astype(np.float32)


def encode_still(name, frame, **options):
    encoder = av.CodecContext.create(name[-3:], "w")
    encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, frame.format.name
    encoder.time_base, encoder.options = Fraction(1, 25), options
    Path(name).write_bytes(b"".join(map(bytes, encoder.encode(frame) + encoder.encode(None))))
    return Path(name)


def write_quadrants(name):
    if name.endswith("exr"):
        return encode_still(name, av.VideoFrame.from_ndarray(LINEAR_QUADRANTS, "gbrpf32le"))
    frame = av.VideoFrame.from_ndarray(make_quadrants(), "rgb24")
    return encode_still(name, frame.reformat(format="gbrp10le"))


@pytest.mark.parametrize("sample_format", ["half", "float"])
def test_exr_is_unpremultiplied_and_encoded_as_srgb(sample_format):
    rgba = np.dstack([LINEAR_QUADRANTS, np.ones((48, 64), np.float32)]) * 0.4
    frame = av.VideoFrame.from_ndarray(rgba, "gbrapf32le")
    result = read_still(encode_still("in.exr", frame, format=sample_format))
    assert_quadrant_colors(result.planes[0], tolerance=0)
    assert (result.alpha == 102).all()


def test_gray_exr_clips_non_finite_samples():
    frame = av.VideoFrame.from_ndarray(np.float32([[0.216, np.nan, np.inf, -1]]), "grayf32le")
    assert read_still(encode_still("in.exr", frame)).planes[0][0, :, 1].tolist() == [128, 0, 255, 0]


@pytest.mark.parametrize("extension", ["exr", "dpx"])
def test_sequence_is_converted(extension):
    for index in range(3):
        write_quadrants(f"f{index:04d}.{extension}")
    frames = convert_and_read(f"f%04d.{extension}", "out.mov", **force_opaque_alpha()).frames
    assert len(frames) == 3
    assert_quadrant_colors(frames[2])


@pytest.mark.parametrize("name", ["in.exr", "in.dpx"])
@pytest.mark.parametrize("fraction", [0, 0.5])
def test_truncated_file_is_rejected(name, fraction):
    data = write_quadrants(name).read_bytes()
    Path(name).write_bytes(data[: int(len(data) * fraction)])
    with pytest.raises(rmvit.InputError, match=f"{name}: corrupt"):
        read_still(Path(name))


def test_unsupported_sequence_extension_is_named():
    with pytest.raises(rmvit.InputError, match=r"extension of an image sequence must be .*\.exr"):
        rmvit.convert("f%04d.sgi", "out.mov")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("channel_count", [3, 4])
def test_float_tiff_is_decoded(dtype, channel_count):
    bgra = cv2.cvtColor(make_quadrants(), cv2.COLOR_RGB2BGRA)[..., :channel_count]
    cv2.imwrite("in.tif", (bgra / 255).astype(dtype), [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    assert_quadrant_colors(read_still(Path("in.tif")).planes[0], tolerance=0)


def test_float_tiff_with_unknown_range_is_rejected():
    cv2.imwrite("in.tif", make_quadrants().astype(np.float32), [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    with pytest.raises(rmvit.InputError, match="must range from 0 to 1"):
        read_still(Path("in.tif"))
