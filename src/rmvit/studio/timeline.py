"""The timestamps of a file's frames. A header's duration can be absent, or that of the audio."""

import bisect
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path

from rmvit.compositing.backgrounds import TIMESTAMP_TOLERANCE
from rmvit.core.frame import RGB, Frame
from rmvit.media import demux
from rmvit.media.factory import open_source
from rmvit.media.source import TimeRange
from rmvit.media.video_reader import VideoReader, select_video_stream


@dataclass(frozen=True)
class Timeline:
    """Times are in seconds from the start of playback."""

    path: Path
    is_still: bool
    timestamps: list[Fraction]  # increasing, and not empty

    @cached_property
    def _duration(self) -> Fraction:
        last_frame = self.read_frame(self.timestamps[-1], threads=1)
        return self.timestamps[-1] + last_frame.duration - self.timestamps[0]

    def find_timestamp(self, time: Fraction) -> Fraction:
        """Return the timestamp of the frame displayed at `time`, clamped to the first and last."""
        index = bisect.bisect_right(self.timestamps, time + TIMESTAMP_TOLERANCE)
        return self.timestamps[max(0, index - 1)]

    def find_looped_timestamp(self, time: Fraction) -> Fraction:
        """Like `find_timestamp`, for playback that starts at the first frame and repeats."""
        offset = (time + TIMESTAMP_TOLERANCE) % self._duration - TIMESTAMP_TOLERANCE
        return self.find_timestamp(self.timestamps[0] + offset)

    def read_frame(self, timestamp: Fraction, threads: int) -> Frame:
        """Decode the frame at `timestamp` as RGB."""
        source = open_source(self.path, TimeRange(timestamp), threads=threads)
        with closing(source.read_frames(RGB, with_network_rgb=True)) as frames:
            return next(frames)


def _read_packet_timestamps(source: VideoReader) -> list[Fraction]:
    """Return the frames' timestamps without decoding, or [] if they need repair."""
    timestamps = []
    with demux.open_container(source.path) as container:
        stream = select_video_stream(container, source.path)
        for packet in demux.read_packets(container, source.path):
            if packet.stream_index == stream.index and not packet.is_discard:
                if (time := demux.get_packet_time(packet)) is None:
                    return []
                timestamps.append(max(Fraction(0), time - source.start_time))
    return sorted(timestamps) if len(set(timestamps)) == len(timestamps) else []


def read_timeline(path: Path) -> Timeline:
    """Scan a video or image, or raise `InputError`. Blocks."""
    source = open_source(path)
    timestamps = _read_packet_timestamps(source) if isinstance(source, VideoReader) else []
    timestamps = timestamps or [frame.time for frame in source.read_frames(source.color_format)]
    return Timeline(path, source.is_still, timestamps)
