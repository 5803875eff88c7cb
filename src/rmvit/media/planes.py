"""Converts between PyAV video frames and NumPy planes."""

from collections.abc import Sequence

import av
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange

from rmvit.core.frame import ColorFormat, Frame

COLOR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")


def get_pixel_format(color_format: ColorFormat, has_alpha: bool = False) -> str:
    """Return FFmpeg's name for the pixel format that stores `color_format`."""
    if color_format.is_rgb:
        return "rgba" if has_alpha else "rgb24"
    depth_suffix = f"{color_format.bit_depth}le" if color_format.bit_depth > 8 else ""
    return f"yuv{'a' * has_alpha}{'420' if color_format.is_subsampled else '444'}p{depth_suffix}"


def _view_plane(plane: VideoPlane, bit_depth: int, channel_count: int = 1) -> np.ndarray:
    """Return a uint8 or uint16 view of shape (height, width, channel_count), without copying."""
    dtype = np.dtype(np.uint16 if bit_depth > 8 else np.uint8)
    strides = (plane.line_size, channel_count * dtype.itemsize, dtype.itemsize)
    return np.ndarray((plane.height, plane.width, channel_count), dtype, plane, 0, strides)


def wrap_video_frame(video_frame: av.VideoFrame, color_format: ColorFormat) -> Frame:
    """Return a `Frame` that shares every contiguous color plane with `video_frame`.

    `video_frame` must be in `get_pixel_format(color_format)`, with or without alpha.
    """
    if color_format.is_rgb:
        packed = video_frame.to_ndarray()
        planes = [packed[..., :3], packed[..., 3:]][: packed.shape[2] - 2]
    else:
        planes = [_view_plane(plane, color_format.bit_depth) for plane in video_frame.planes]
    alpha = None
    if len(planes) in (2, 4):
        alpha = np.right_shift(planes.pop()[..., 0], color_format.bit_depth - 8).astype(np.uint8)
    return Frame(tuple(map(np.ascontiguousarray, planes)), color_format, alpha)


def set_color_tags(
    encoder: av.VideoCodecContext, color_format: ColorFormat, is_full_range: bool = False
) -> None:
    """Set the encoder's matrix, primaries, transfer function and range."""
    encoder.colorspace, encoder.color_primaries = color_format.matrix, color_format.primaries
    encoder.color_trc = color_format.transfer
    encoder.color_range = ColorRange.JPEG if is_full_range else ColorRange.MPEG


def create_video_frame(
    planes: Sequence[np.ndarray | int], pixel_format: str, encoder: av.VideoCodecContext
) -> av.VideoFrame:
    """Copy `planes` into a new frame with the encoder's size and color tags.

    Args:
        planes: Arrays of shape (height, width, channels), uint8 or uint16 as `pixel_format`
            requires, or constants that fill a plane. The last row and column are repeated if
            the encoder's size is larger.
        pixel_format: FFmpeg's name for the frame's pixel format.
        encoder: The encoder that will receive the frame.
    """
    video_frame = av.VideoFrame(encoder.width, encoder.height, pixel_format)
    format = video_frame.format
    for plane, values in zip(video_frame.planes, planes, strict=False):
        target = _view_plane(plane, format.components[0].bits, 3 if format.is_rgb else 1)
        if isinstance(values, int):
            target.fill(values)
            continue
        height, width = values.shape[:2]
        target[:height, :width] = values
        target[:height, width:] = values[:, -1:]
        target[height:] = target[height - 1]
    for tag in COLOR_TAGS:
        setattr(video_frame, tag, getattr(encoder, tag))
    return video_frame
