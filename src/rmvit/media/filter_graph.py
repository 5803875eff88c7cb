"""A linear FFmpeg filter graph. This is the only module that depends on PyAV's internals."""

import gc
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import av.filter

type Filter = str | bytes


class FilterGraph:
    """Applies a chain of filters to video frames.

    Args:
        template: A frame with the size, pixel format and color tags of every input frame.
        filters: Each as "name" or "name=arguments", or the bytes of a .cube file for `lut3d`.
        threads: Number of filter threads.
    """

    def __init__(
        self, template: av.VideoFrame, filters: Iterable[Filter], threads: int = 1
    ) -> None:
        self._graph = graph = av.filter.Graph()
        graph.threads = threads
        source = graph.add(
            "buffer",
            f"video_size={template.width}x{template.height}:pix_fmt={template.format.name}:"
            f"time_base=1/1:colorspace={int(template.colorspace)}:range={int(template.color_range)}",
        )
        nodes = [self._add_filter(description) for description in filters]
        graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()

    def _add_filter(self, description: Filter) -> av.filter.context.FilterContext:
        if isinstance(description, str):
            return self._graph.add(*description.split("=", 1))
        with tempfile.TemporaryDirectory() as directory:  # the filter reads it on creation
            (path := Path(directory, "colors.cube")).write_bytes(description)
            return self._graph.add("lut3d", file=str(path))

    def push_frame(self, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
        """Push `frame`, or flush if it is None, and yield the available output frames."""
        self._graph.push(frame)
        while True:
            try:
                yield self._graph.vpull()
            except (av.BlockingIOError, av.EOFError):
                return

    def __del__(self) -> None:
        # PyAV's graph and its filters form a reference cycle through private containers, so their
        # buffers would live until a full garbage collection. Steady streaming never triggers one,
        # and a looping background creates a graph per iteration. PyAV has no public close method.
        for referent in gc.get_referents(self._graph):
            if isinstance(referent, dict | list):
                referent.clear()
