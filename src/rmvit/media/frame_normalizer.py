"""Converts decoded frames to upright `Frame`s with square pixels, one size and one color format."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from rmvit.core.errors import InputError
from rmvit.core.frame import (
    BT601,
    BT709,
    BT2020,
    IDENTITY,
    LINEAR,
    RGB,
    SRGB,
    UNSPECIFIED,
    ColorFormat,
    Frame,
)
from rmvit.core.geometry import Size, limit_size, scale_size
from rmvit.media.color_mapping import GAMUT_MATRICES, PLANE_MATRICES, ColorMapping, build_cube_file
from rmvit.media.display_transform import AspectRatioProbe, DisplayTransform
from rmvit.media.filter_graph import Filter, FilterGraph
from rmvit.media.planes import get_pixel_format, wrap_video_frame

# The ITU-T H.273 code points that the scaler supports. Players read any other as unspecified.
PRIMARIES = {1, *range(4, 13), 22}
TRANSFERS = {1, *range(4, 9), *range(11, 19)}
MATRICES = {1: BT709, 4: BT601, 5: BT601, 6: BT601, 7: BT709, 9: BT2020}
PRIMARIES_DERIVED_MATRICES = (10, 12, 13)  # constant luminance is approximated as non-constant
UNDECODABLE_MATRICES = {15: "IPT-C2 (Dolby Vision profile 5)", 16: "YCgCo-Re", 17: "YCgCo-Ro"}

FAST_RGB_PIXEL_FORMATS = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p")  # cheap to convert to RGB
MAX_TONE_MAPPED_SIDE = 720  # pixels, for an HDR frame's `network_rgb`
SCALE_FLAGS = "bicubic+accurate_rnd+full_chroma_int"


def get_color_format(frame: av.VideoFrame) -> ColorFormat:
    """Read the frame's color tags, using the defaults of video players for unspecified ones."""
    tag, primaries, transfer = frame.colorspace, frame.color_primaries, frame.color_trc
    is_high_definition = frame.width >= 1280 or frame.height > 576
    matrix = MATRICES.get(tag, BT709 if is_high_definition else BT601)
    if tag in PRIMARIES_DERIVED_MATRICES:
        matrix = BT2020 if tag == 10 or primaries == BT2020 else BT709
    if frame.format.is_rgb or frame.format.has_palette:
        matrix = IDENTITY
    if primaries not in PRIMARIES:
        primaries = BT2020 if matrix == BT2020 else BT709
    return ColorFormat(matrix, primaries, transfer if transfer in TRANSFERS else BT709)


def _build_scale_filters(
    frame: av.VideoFrame, source: ColorFormat, target: ColorFormat, size: Size
) -> list[Filter]:
    """Convert frames like `frame` to `size` and `target`. `source.matrix` may be unsupported."""
    has_alpha = frame.format.has_palette or any(c.is_alpha for c in frame.format.components)
    scale = f"scale=w={size.width}:h={size.height}:flags={SCALE_FLAGS}"
    filters: list[Filter] = []
    matrix = source.matrix if source.matrix in PLANE_MATRICES else IDENTITY
    if matrix != IDENTITY or (source.is_hdr and not target.is_hdr):
        planar_rgb = f"gbr{'a' * has_alpha}p16le"
        if matrix == IDENTITY:
            filters += [scale, f"format={planar_rgb}"]
        else:  # reinterpret the three planes as R, G and B
            filters += [f"{scale}:out_range=full", f"format=yuv{'a' * has_alpha}444p16le"]
            filters += [f"mergeplanes=map0p=1:map1p=2:map2p=0:map3p=3:format={planar_rgb}"]
        mapping = ColorMapping(source.primaries, source.transfer, target.transfer == SRGB, matrix)
        filters += [build_cube_file(mapping)]
        filters += ["setparams=colorspace=gbr:color_primaries=bt709:color_trc=bt709:range=full"]
        source = ColorFormat(IDENTITY, BT709, BT709)
    if not target.is_rgb:
        scale += f":out_color_matrix={target.matrix}:out_range=limited"
    # Only a change of wide gamut, or of HDR or linear transfer function, requires color mapping.
    source_primaries, source_transfer, target_primaries, target_transfer = (
        value
        for f in (source, target)
        for value in (
            f.primaries if f.primaries in GAMUT_MATRICES else BT709,
            f.transfer if f.is_hdr or f.transfer == LINEAR else BT709,
        )
    )
    if (source_primaries, source_transfer) != (target_primaries, target_transfer):
        scale += f":out_primaries={target.primaries}:out_transfer={target_transfer}"
        scale += ":intent=relative_colorimetric"
    return [*filters, scale, f"format={get_pixel_format(target, has_alpha)}"]


class FrameNormalizer:
    """Deinterlaces, rotates, scales and converts frames, even if their format changes mid-stream.

    Args:
        size: Output size. Frames with another aspect ratio are letterboxed.
        color_format: Output color format.
        transform: From `DisplayTransform.from_stream`. Each keyframe's metadata is merged into it.
        threads: Number of filter threads.
        with_network_rgb: Whether to set `Frame.network_rgb`, for HDR output and for input in
            `FAST_RGB_PIXEL_FORMATS`.
    """

    def __init__(
        self,
        size: Size,
        color_format: ColorFormat,
        transform: DisplayTransform,
        threads: int = 1,
        with_network_rgb: bool = False,
    ) -> None:
        self._size, self._color_format, self._transform = Size(*size), color_format, transform
        self._threads, self._with_network_rgb = threads, with_network_rgb
        self._stream_transform, self._probe = transform, AspectRatioProbe()
        self._reformatter = VideoReformatter()
        self._graph_key: object = None  # the input properties that `_graph` was built for
        self._graph: FilterGraph | None = None
        self._tone_mapper: FilterGraph | None = None
        self._is_interlaced = False
        self._pending: deque[tuple[Fraction, Fraction, np.ndarray | None]] = deque()

    def __call__(
        self, frames: Iterable[tuple[av.VideoFrame, Fraction, Fraction]]
    ) -> Iterator[Frame]:
        """Yield one `Frame` for each (frame, time, duration). Times are in seconds."""
        for index, (frame, time, duration) in enumerate(frames):
            source, matrix_tag = get_color_format(frame), frame.colorspace
            self._is_interlaced |= frame.interlaced_frame
            if frame.key_frame or index == 0:  # display metadata persists until the next keyframe
                self._transform = self._stream_transform.merge_frame_metadata(frame, self._probe)
            frame.color_primaries, frame.color_trc = source.primaries, source.transfer
            network_rgb = self._convert_to_rgb(frame, source) if self._with_network_rgb else None
            frame.colorspace, frame.pts = source.matrix, index
            storage = (frame.width, frame.height, frame.format.name, frame.color_range, matrix_tag)
            if (key := (storage, source, self._is_interlaced, self._transform)) != self._graph_key:
                yield from self._push_frame(None)
                if not source.is_rgb and matrix_tag in UNDECODABLE_MATRICES:
                    name = UNDECODABLE_MATRICES[matrix_tag]
                    raise InputError(f"the video's color matrix, {name}, is not supported")
                if not source.is_rgb and matrix_tag in PLANE_MATRICES:
                    source = replace(source, matrix=matrix_tag)
                self._graph_key = key
                self._graph = FilterGraph(frame, self._build_filters(frame, source), self._threads)
            self._pending.append((time, duration, network_rgb))
            yield from self._push_frame(frame)
        yield from self._push_frame(None)

    def _build_filters(self, frame: av.VideoFrame, source: ColorFormat) -> list[Filter]:
        filters: list[Filter] = []
        filters += ["bwdif=mode=send_frame:deint=interlaced"] * self._is_interlaced
        filters += (transform_filters := self._transform.build_filters(frame))
        size, display_size = self._size, self._transform.get_display_size(frame)
        sides = list(zip(size, display_size, strict=True))
        scale = min(target / side for target, side in sides)
        if not all(math.isclose(side * scale, target, abs_tol=2) for target, side in sides):
            size = scale_size(display_size, scale)  # the aspect ratio has changed: letterbox
        filters += _build_scale_filters(frame, source, self._color_format, size)
        if size != self._size:
            height, width = self._size
            filters += [f"pad={width + width % 2}:{height + height % 2}:-1:-1"]
            filters += [f"crop={width}:{height}:0:0:exact=1"]
        filters += ["copy"] * ("vflip" in transform_filters)  # vflip only negates the row stride
        return filters

    def _push_frame(self, frame: av.VideoFrame | None) -> Iterator[Frame]:
        for filtered in self._graph.push_frame(frame) if self._graph else ():
            time, duration, network_rgb = self._pending.popleft()
            if self._with_network_rgb and self._color_format.is_hdr:
                network_rgb = self._tone_map_frame(filtered)
            result = wrap_video_frame(filtered, self._color_format)
            yield replace(result, time=time, duration=duration, network_rgb=network_rgb)

    def _convert_to_rgb(self, frame: av.VideoFrame, source: ColorFormat) -> np.ndarray | None:
        """Return the RGB that a caller would decode for `Matter`, so that the mattes are equal."""
        sizes = {self._size, (frame.height, frame.width), self._transform.get_display_size(frame)}
        is_transformed = len(sizes) > 1 or self._transform.build_filters(frame)
        is_plain_sdr = frame.colorspace in (UNSPECIFIED, *MATRICES) and not source.is_hdr
        needs_filters = is_transformed or self._is_interlaced or not is_plain_sdr
        if needs_filters or frame.format.name not in FAST_RGB_PIXEL_FORMATS:
            return None
        return self._reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()

    def _tone_map_frame(self, frame: av.VideoFrame) -> np.ndarray:
        if self._tone_mapper is None:
            size = limit_size(self._size, MAX_TONE_MAPPED_SIDE)
            filters = _build_scale_filters(frame, self._color_format, RGB, size)
            self._tone_mapper = FilterGraph(frame, filters, self._threads)
        (tone_mapped,) = self._tone_mapper.push_frame(frame)
        return np.ascontiguousarray(tone_mapped.to_ndarray()[..., :3])


def convert_rgb_frames(
    frames: Iterable[Frame], size: Size, color_format: ColorFormat
) -> Iterator[Frame]:
    """Convert 8-bit RGB `frames` to `size` and `color_format`, preserving alpha and timestamps."""

    def to_video_frame(frame: Frame) -> av.VideoFrame:
        if frame.alpha is None:
            return av.VideoFrame.from_ndarray(frame.planes[0], "rgb24")
        return av.VideoFrame.from_ndarray(np.dstack([frame.planes[0], frame.alpha]), "rgba")

    normalizer = FrameNormalizer(size, color_format, DisplayTransform())
    return normalizer((to_video_frame(frame), frame.time, frame.duration) for frame in frames)
