"""Reads display metadata: the crop, pixel aspect ratio, rotation and mirroring of stored frames."""

import math
import struct
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import av
from av.sidedata.sidedata import Type as SideData

from rmvit.core.frame import UNSPECIFIED
from rmvit.core.geometry import Size
from rmvit.media.filter_graph import FilterGraph

IDENTITY_MATRIX = (1, 0, 0, 1)
PROBE_WIDTH = 1000  # pixels per unit of aspect ratio, which sets the probe's resolution


class AspectRatioProbe:
    """Reads a frame's sample aspect ratio, which PyAV exposes only to filter expressions."""

    def __init__(self) -> None:
        self._graph: FilterGraph | None = None
        self._graph_key: object = None

    def read_aspect_ratio(self, frame: av.VideoFrame) -> Fraction:
        """Return width / height of a pixel, rounded down to a multiple of 1 / `PROBE_WIDTH`."""
        tags = frame.colorspace, frame.color_primaries, frame.color_trc
        frame.colorspace = frame.color_primaries = frame.color_trc = UNSPECIFIED  # always scalable
        key = (frame.width, frame.height, frame.format.name, frame.color_range)
        if self._graph is None or key != self._graph_key:
            filters = [
                "crop=w='min(iw,2)':h='min(ih,2)':x=0:y=0:exact=1",
                f"scale=w='{PROBE_WIDTH}*clip(sar,0.1,10)':h=2:eval=frame:flags=neighbor",
            ]
            self._graph, self._graph_key = FilterGraph(frame, filters), key
        (scaled,) = self._graph.push_frame(frame)
        frame.colorspace, frame.color_primaries, frame.color_trc = tags
        return Fraction(scaled.width, PROBE_WIDTH)


@dataclass(frozen=True)
class DisplayTransform:
    """What a player applies to stored frames. The default is the identity."""

    crop: tuple[int, ...] = (0, 0, 0, 0)  # pixels removed at the top, bottom, left and right
    aspect_ratio: Fraction = Fraction(1)  # width / height of a stored pixel
    uses_frame_aspect_ratio: bool = False  # False if the container overrides the bitstream
    matrix: tuple[int, ...] = IDENTITY_MATRIX  # (a, b, c, d) maps (x, y) to (ax + cy, bx + dy)

    @classmethod
    def from_stream(cls, stream: av.VideoStream) -> Self:
        """Read the container's metadata. Call this before decoding any packet of `stream`."""
        decoder = stream.codec_context
        crop = struct.unpack("<4I", decoder.coded_side_data.get("frame_cropping", bytes(16)))
        container_ratio, bitstream_ratio = (
            Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(1)
            for ratio in (stream.sample_aspect_ratio, decoder.sample_aspect_ratio)
        )
        return cls(crop, container_ratio, container_ratio == bitstream_ratio)

    def merge_frame_metadata(
        self, frame: av.VideoFrame, probe: AspectRatioProbe | None = None
    ) -> Self:
        """Return a copy with the display matrix and aspect ratio of `frame`, which can change."""
        matrix: tuple[int, ...] = IDENTITY_MATRIX
        if (side_data := frame.side_data.get(SideData.DISPLAYMATRIX)) is not None:
            matrix = struct.unpack_from("=2i4x2i", bytes(side_data))
        aspect_ratio = self.aspect_ratio
        if self.uses_frame_aspect_ratio:
            probed = (probe or AspectRatioProbe()).read_aspect_ratio(frame)
            aspect_ratio = aspect_ratio if abs(probed - aspect_ratio) * PROBE_WIDTH <= 1 else probed
        return replace(self, aspect_ratio=aspect_ratio, matrix=matrix)

    @property
    def _is_transposed(self) -> bool:
        return abs(self.matrix[1]) > abs(self.matrix[0])

    def _get_cropped_size(self, frame: av.VideoFrame) -> Size:
        top, bottom, left, right = self.crop
        size = Size(frame.height - top - bottom, frame.width - left - right)
        return size if min(size) > 0 else Size(frame.height, frame.width)  # as FFmpeg does

    def get_display_size(self, frame: av.VideoFrame) -> Size:
        """Return the size after this transform. One side is enlarged to make the pixels square."""
        height, width = self._get_cropped_size(frame)
        if self.aspect_ratio > 1.005:
            width = 2 * round(width * self.aspect_ratio / 2)
        elif self.aspect_ratio < 0.995:
            height = 2 * round(height / self.aspect_ratio / 2)
        return Size(width, height) if self._is_transposed else Size(height, width)

    def build_filters(self, frame: av.VideoFrame) -> list[str]:
        """Return the filters that crop and orient `frame`. Scaling is left to the caller."""
        filters = []
        if (size := self._get_cropped_size(frame)) != (frame.height, frame.width):
            top, _, left, _ = self.crop
            filters.append(f"crop={size.width}:{size.height}:{left}:{top}:exact=1")
        a, b, c, d = self.matrix
        x_scale, shear, y_scale = (c, d, b) if self._is_transposed else (a, b, d)
        filters += ["transpose=cclock_flip"] * self._is_transposed
        filters += ["hflip"] * (x_scale < 0) + ["vflip"] * (y_scale < 0)
        angle = math.atan(shear / x_scale) if x_scale else 0.0  # what quarter turns leave over
        if abs(angle) > math.radians(1):
            height, width = self.get_display_size(frame)
            filters += [f"scale={width}:{height}", f"rotate={angle}"]
        return filters
