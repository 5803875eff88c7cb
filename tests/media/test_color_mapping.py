import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pillow_heif
import pytest
from PIL import PngImagePlugin
from support import QUADRANT_COLORS, assert_quadrant_colors, make_quadrants, save_image

from rmvit.core.errors import InputError
from rmvit.core.frame import BT709, BT2020, HLG, PQ, RGB, ColorFormat
from rmvit.media.display_transform import DisplayTransform
from rmvit.media.frame_normalizer import FrameNormalizer
from rmvit.media.image_decoder import read_still

SDR_VIDEO = ColorFormat(BT709, BT709, BT709)
BT709_TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]


def encode_pq(nits):
    power = (np.asarray(nits) / 10000) ** (2610 / 16384)
    return ((3424 + 77216 * power) / (4096 + 76544 * power)) ** (2523 / 32)


def encode_hlg_gray(nits):
    light = (np.asarray(nits) / 1000) ** (1 / 1.2)
    logarithm = 0.17883277 * np.log((12 * light).clip(1) - 0.28466892) + 0.55991073
    return np.where(light < 1 / 12, np.sqrt(3 * light), logarithm)


def convert_to_nits(image):
    """Return an sRGB image as BT.2020 light, with white at 203 nits."""
    return 203 * ((image / 255 + 0.055) / 1.055) ** 2.4 @ np.transpose(BT709_TO_BT2020)


def normalize_frame(frame, color_format=RGB, **tags):
    for name, value in tags.items():
        setattr(frame, name, value)
    transform = DisplayTransform(uses_frame_aspect_ratio=True)
    normalizer = FrameNormalizer((frame.height, frame.width), color_format, transform, 1, True)
    (result,) = normalizer([(frame, Fraction(0), Fraction(1))])
    return result


def make_planar_frame(values, with_alpha=False):
    """Store luma, 0 to 1, and chroma, -0.5 to 0.5, as limited-range 10-bit planes."""
    samples = np.dstack([values * [876, 896, 896] + [64, 512, 512], np.full((48, 64), 514)])
    frame = av.VideoFrame(64, 48, "yuva444p10le" if with_alpha else "yuv444p10le")
    for index, plane in enumerate(frame.planes):
        plane.update(samples[..., index].round().astype(np.uint16))
    return frame


@pytest.mark.parametrize(("transfer", "encode"), [(PQ, encode_pq), (HLG, encode_hlg_gray)])
def test_reference_white_maps_near_sdr_white(transfer, encode):
    values = np.zeros((48, 64, 3))
    values[:, :6, 0] = encode([0, 26, 160, 203, 400, 1000])
    tags = {"colorspace": BT2020, "color_primaries": BT2020, "color_trc": transfer}
    luma = normalize_frame(make_planar_frame(values), SDR_VIDEO, **tags).planes[0][0, :6, 0]
    np.testing.assert_allclose((luma - 16.0) * 255 / 219, [0, 108, 223, 232, 245, 251], atol=2)


@pytest.mark.parametrize("with_alpha", [False, True])
def test_ycgco_is_decoded(with_alpha):
    matrix = np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]) / 4
    frame = make_planar_frame(make_quadrants() / 255 @ matrix.T, with_alpha)
    result = normalize_frame(frame, colorspace=8)
    assert_quadrant_colors(result.planes[0], tolerance=2)
    assert (abs(result.alpha - 128.0) <= 1).all() if with_alpha else result.alpha is None


def test_ictcp_is_decoded():
    to_lms = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096
    to_ictcp = np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096
    frame = make_planar_frame(encode_pq(convert_to_nits(make_quadrants()) @ to_lms.T) @ to_ictcp.T)
    result = normalize_frame(frame, colorspace=14, color_primaries=BT2020, color_trc=PQ)
    assert_quadrant_colors(result.planes[0], tolerance=8)


@pytest.mark.parametrize(
    ("name", "value"),
    [("colorspace", value) for value in (0, 3, 18)]
    + [("color_primaries", value) for value in (0, 3, 13, 23)]
    + [("color_trc", value) for value in (0, 3, 9, 10, 19)],
)
def test_reserved_and_logarithmic_tags_are_read_as_unspecified(name, value):
    frame = av.VideoFrame.from_ndarray(make_quadrants(), "rgb24").reformat(format="yuv420p")
    assert_quadrant_colors(normalize_frame(frame, **{name: value}).planes[0])


def test_undecodable_matrix_is_named():
    with pytest.raises(InputError, match="Dolby Vision profile 5"):
        normalize_frame(make_planar_frame(np.zeros((48, 64, 3))), colorspace=15)


@pytest.mark.parametrize("name", ["in.png", "in.avif", "in.heic"])
def test_pq_still_is_tone_mapped(name):
    image, path = make_quadrants() // 2 + 80, Path(name)  # 8-bit PQ cannot resolve dark channels
    signal = (255 * encode_pq(convert_to_nits(image))).round().astype(np.uint8)
    if name == "in.png":
        (chunks := PngImagePlugin.PngInfo()).add(b"cICP", bytes([BT2020, PQ, 0, 1]))
        save_image(path, signal, pnginfo=chunks)
    elif name == "in.avif":
        data = save_image(path, signal, quality=100).read_bytes()
        start = data.index(b"nclx") + 4
        path.write_bytes(data[:start] + struct.pack(">HH", BT2020, PQ) + data[start + 4 :])
    else:
        tags = {"color_primaries": BT2020, "transfer_characteristics": PQ}
        pillow_heif.encode("RGB", (64, 48), signal.tobytes(), path, quality=-1, **tags)
    assert_quadrant_colors(read_still(path).planes[0], QUADRANT_COLORS // 2 + 80, tolerance=8)
