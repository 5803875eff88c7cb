"""Benchmark inputs: frames preloaded in memory, and video files encoded from them."""

import itertools
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np

from rmvit.compositing.backgrounds import resize_to_cover
from rmvit.core.frame import RGB, ColorFormat, Frame
from rmvit.core.geometry import Size
from rmvit.core.options import OutputOptions
from rmvit.core.output_paths import OutputPath
from rmvit.core.thread_allocation import get_cpu_count
from rmvit.media.factory import open_sink, open_source
from rmvit.media.frame_normalizer import convert_rgb_frames
from rmvit.media.sink import SinkConfig
from rmvit.media.source import Source

SAMPLE_VIDEO_PATH = Path(__file__).parents[1] / "assets" / "sample.mp4"
PRELOADED_FRAME_COUNT = 24


def load_frames(path: Path, size: Size | None) -> list[np.ndarray]:
    """Decode the first `PRELOADED_FRAME_COUNT` frames, cropped and scaled to `size` if given.

    Returns:
        RGB arrays of shape (height, width, 3) and dtype uint8.
    """
    source = open_source(path)
    template = Frame((np.empty((*(size or source.size), 3), np.uint8),))
    with closing(source.read_frames(RGB)) as frames:
        return [
            resize_to_cover(frame, template)[0].copy()
            for frame in itertools.islice(frames, PRELOADED_FRAME_COUNT)
        ]


def cycle_ping_pong(frames: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Iterate forward and backward indefinitely, so that the loop has no scene cut."""
    return itertools.cycle([*frames, *frames[-2:0:-1]])


class _InMemorySource(Source):
    frame_rate, time_base = Fraction(25), Fraction(1, 25)

    def __init__(self, images: Sequence[np.ndarray], frame_count: int) -> None:
        self._images, self.size, self.frame_count = images, Size.from_array(images[0]), frame_count

    def read_frames(
        self, color_format: ColorFormat, with_network_rgb: bool = False
    ) -> Generator[Frame, None, None]:
        images = itertools.islice(cycle_ping_pong(self._images), self.frame_count)
        frames = (
            Frame((rgb,), time=index / self.frame_rate, duration=self.time_base)
            for index, rgb in enumerate(images)
        )
        yield from convert_rgb_frames(frames, self.size, color_format)


def write_clip(video_path: Path, size: Size | None, frame_count: int, output_path: Path) -> None:
    """Encode `frame_count` frames at 25 FPS by cycling through `load_frames(video_path, size)`."""
    source = _InMemorySource(load_frames(video_path, size), frame_count)
    config = SinkConfig.for_output(
        OutputPath(output_path), source, quality=OutputOptions.quality, threads=get_cpu_count()
    )
    with closing(open_sink(config)) as sink:
        for frame in source.read_frames(config.format.select_color_format(RGB)):
            sink.write(frame)
        sink.finish()
        sink.publish()
