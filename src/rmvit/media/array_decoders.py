"""Decodes the still formats that Pillow lacks: OpenEXR, DPX and floating-point TIFF.

Each function returns an 8-bit Pillow image, and raises `ValueError` if the file is invalid.
"""

import struct
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from PIL import ExifTags, Image

from rmvit.core.file_types import get_extension
from rmvit.core.frame import UNSPECIFIED
from rmvit.media.color_mapping import encode_srgb

if TYPE_CHECKING:
    import av

FLOAT_SAMPLE_FORMAT, ASSOCIATED_ALPHA = 3, 1  # values of TIFF's SampleFormat and ExtraSamples
MAX_MEDIAN_SAMPLE = 2  # above this, a float image is not scaled from 0 to 1


def quantize_samples(values: np.ndarray) -> Image.Image:
    """Round float (height, width[, channels]) samples, clipped to 0 to 1, to an 8-bit image."""
    values = np.nan_to_num(values)
    if (median := np.median(values[::8, ::8])) > MAX_MEDIAN_SAMPLE:
        raise ValueError(f"float samples must range from 0 to 1, got a median of {median:g}")
    return Image.fromarray(np.rint(values.clip(0, 1) * 255).astype(np.uint8))


def _unpremultiply(rgba: np.ndarray) -> None:
    np.divide(rgba[..., :3], rgba[..., 3:], out=rgba[..., :3], where=rgba[..., 3:] > 1e-6)


def _convert_linear_frame(frame: "av.VideoFrame") -> Image.Image:
    """Convert planar gray or GBR float samples, linear and premultiplied, to straight sRGB."""
    dtype = np.dtype(f"f{frame.format.components[0].bits // 8}")
    planes = [
        np.frombuffer(plane, dtype).reshape(frame.height, -1)[:, : frame.width]
        for plane in frame.planes
    ]
    order = [2, 0, 1, 3][: len(planes)] if frame.format.is_rgb else [0, 0, 0, 1][: len(planes) + 2]
    values = np.nan_to_num(np.dstack([planes[index] for index in order])).astype(np.float32)
    if len(order) == 4:
        _unpremultiply(values.clip(-1e9, 1e9, out=values))
    values[..., :3] = encode_srgb(values[..., :3])
    return quantize_samples(values)


def _is_exr_truncated(data: bytes) -> bool:
    """Whether the last chunk ends beyond `data`. FFmpeg would decode missing chunks as black."""
    position, is_tiled, is_multipart = 8, data[5] & 0x02, data[5] & 0x10
    while data[position]:  # each attribute has a name, a type, a size and a value
        position = data.index(0, data.index(0, position) + 1) + 1
        position += 4 + struct.unpack_from("<I", data, position)[0]
        position += bool(is_multipart and not data[position])  # the end of one part's header
    (first_offset,) = struct.unpack_from("<Q", data, table_start := position + 1)
    last_offset = 0
    while table_start < first_offset:  # the offset table ends where the earliest chunk starts
        (offset,) = struct.unpack_from("<Q", data, table_start)
        first_offset, last_offset = min(first_offset, offset), max(last_offset, offset)
        table_start += 8
    size_position = last_offset + (16 if is_tiled else 4) + 4 * bool(is_multipart)
    size = int.from_bytes(data[size_position : size_position + 4], "little")
    return not first_offset or size_position + 4 + size > len(data)  # 0: never written


def decode_with_ffmpeg(path: Path, max_pixel_count: int) -> Image.Image:
    """Decode an EXR or DPX file to square pixels. DPX samples are used as they are stored."""
    import av

    from rmvit.media.display_transform import DisplayTransform

    decoder = av.VideoCodecContext.create(get_extension(path), "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.options, decoder.thread_count = {"max_pixels": str(max_pixel_count)}, 1
    try:
        (frame,) = decoder.decode(av.Packet(data := path.read_bytes()))
        if decoder.name == "exr" and _is_exr_truncated(data):
            raise ValueError
    except av.error.MemoryError:
        raise
    except (av.FFmpegError, ValueError, IndexError, struct.error) as error:
        raise ValueError(f"corrupt, or an unsupported variant of {decoder.name.upper()}") from error
    if decoder.name == "exr":
        image = _convert_linear_frame(frame)
    else:  # writers tag DPX as linear or logarithmic whatever it holds, so viewers ignore the tag
        frame.color_trc = frame.color_primaries = UNSPECIFIED
        image = Image.fromarray(frame.to_ndarray(format="rgba", threads=1))
    ratio = decoder.sample_aspect_ratio
    if not ratio or not 0.1 <= ratio.numerator / ratio.denominator <= 10:
        return image
    transform = DisplayTransform(aspect_ratio=Fraction(ratio.numerator, ratio.denominator))
    height, width = transform.get_display_size(frame)
    return image.resize((width, height))


def decode_float_tiff(path: Path, max_pixel_count: int) -> Image.Image:
    """Decode an upright RGB or RGBA float TIFF, with its ICC profile and resolution.

    Raises:
        UnidentifiedImageError: If `path` is any other kind of file.
    """
    data, tags, tag = path.read_bytes(), Image.Exif(), ExifTags.Base
    if len(data) >= 8 and data.startswith((b"II*\0", b"MM\0*")):  # a whole header
        tags.load(data)
    if FLOAT_SAMPLE_FORMAT not in np.atleast_1d(tags.get(tag.SampleFormat, 1)):
        raise Image.UnidentifiedImageError
    if tags.get(tag.ImageWidth, 0) * tags.get(tag.ImageLength, 0) > max_pixel_count:
        raise Image.DecompressionBombError
    is_interleaved = tags.get(tag.PlanarConfiguration, 1) == 1  # OpenCV misreads separate planes
    values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None or values.dtype.kind != "f" or values.ndim != 3 or not is_interleaved:
        raise ValueError(
            "a float TIFF must be complete, with interleaved 32- or 64-bit RGB samples"
        )
    values = np.nan_to_num(values[..., [2, 1, 0, 3][: values.shape[2]]], posinf=1, neginf=0)
    if values.shape[2] == 4 and ASSOCIATED_ALPHA in np.atleast_1d(tags.get(tag.ExtraSamples, 0)):
        _unpremultiply(values)
    image = quantize_samples(values)
    image.info["icc_profile"] = tags.get(tag.InterColorProfile)
    for key in {tag.XResolution, tag.YResolution, tag.ResolutionUnit} & set(tags):
        image.getexif()[key] = tags[key]
    return image
