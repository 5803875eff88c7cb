"""Decodes video files through PyAV."""

import itertools
import math
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from rmvit.core.errors import InputError
from rmvit.core.frame import ColorFormat, Frame
from rmvit.media import demux
from rmvit.media.display_transform import DisplayTransform
from rmvit.media.frame_normalizer import FrameNormalizer, get_color_format
from rmvit.media.frame_rate import measure_frame_rate, round_frame_rate
from rmvit.media.planes import COLOR_TAGS
from rmvit.media.source import Source, TimeRange
from rmvit.media.timestamps import TimestampRepairer

ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's native decoders discard alpha
MAX_DECLARED_RATE = 240  # a higher declared frame rate can be only the time base
RATE_SAMPLE_FRAMES = 60

type TimedVideoFrame = tuple[av.VideoFrame, Fraction, Fraction]  # timestamp, duration in seconds


def select_video_stream(container: InputContainer, name: object) -> av.VideoStream:
    """Return the default video stream, or else the first, excluding cover art.

    Raises:
        InputError: Citing `name`, if there is no decodable video stream or the file is text,
            which FFmpeg would render as video.
    """
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if container.format.name == "tty":
        raise InputError(f"{name} is text, not a video")
    if not streams:
        raise InputError(f"{name} has no video" + ", only audio" * bool(container.streams.audio))
    stream = next((s for s in streams if s.disposition & Disposition.default), streams[0])
    if stream.codec_context is None:
        raise InputError(f"{name} is in a video codec that FFmpeg cannot decode")
    return stream


def _create_decoder(stream: av.VideoStream, threads: int) -> av.VideoCodecContext:
    decoder, tags = stream.codec_context, {k.lower(): v for k, v in stream.metadata.items()}
    if tags.get("alpha_mode") == "1" and decoder.name in ALPHA_DECODERS:
        decoder = av.VideoCodecContext.create(ALPHA_DECODERS[decoder.name], "r")  # type: ignore[assignment]
        for tag in COLOR_TAGS:
            setattr(decoder, tag, getattr(stream.codec_context, tag))
    if decoder.name == "hevc":  # other decoders set `is_corrupt` after error concealment
        decoder.options = {"err_detect": "explode"}
    decoder.thread_type, decoder.thread_count = "AUTO", threads
    return decoder


class VideoReader(Source):
    """Reads `time_range` of a video file with `threads` decoder and filter threads."""

    start_time: Fraction  # the file's timestamp at the start of playback, in seconds
    origin: Fraction  # the file's timestamp that maps to output time 0, in seconds

    def __init__(self, path: Path, time_range: TimeRange, threads: int) -> None:
        self.path, self.time_range, self._threads = path, time_range, threads
        with demux.open_container(path) as container:
            stream = select_video_stream(container, self.path)
            self._transform = DisplayTransform.from_stream(stream)
            self._check_video_size(stream.codec_context.height, stream.codec_context.width)
            rate = demux.to_fraction(stream.average_rate or 0)
            self.time_base = demux.to_fraction(stream.time_base or 1 / (rate or Fraction(25)))
            is_plausible = 0 < rate <= MAX_DECLARED_RATE
            self.frame_rate = (
                round_frame_rate(rate, self.time_base) if is_plausible else self.nominal_frame_rate
            )
            self.frame_count = self._estimate_frame_count(container, stream.frames)
            self.start_time = demux.get_start_time(container)
            with closing(self._decode_time_range(container, 1)) as frames:
                frame, time, _ = next(frames)
        self.size = self._transform.merge_frame_metadata(frame).get_display_size(frame)
        self.color_format = get_color_format(frame)
        self._check_video_size(*self.size)
        origin = min(time, self.start_time + time_range.start)
        self.origin = origin // self.time_base * self.time_base

    @cached_property
    def nominal_frame_rate(self) -> Fraction:
        """The rate of the first frames. Unlike the average, dropped frames do not lower it."""
        with demux.open_container(self.path) as container:
            stream = select_video_stream(container, self.path)
            rates = [demux.to_fraction(r) for r in (stream.guessed_rate, stream.average_rate) if r]
            packets = itertools.islice(container.demux(stream), RATE_SAMPLE_FRAMES)
            times = [time for p in packets if (time := demux.get_packet_time(p)) is not None]
        if len(times) < 2:
            return next((rate for rate in rates if rate <= MAX_DECLARED_RATE), Fraction(25))
        return round_frame_rate(measure_frame_rate(times, rates), self.time_base)

    def _estimate_frame_count(self, container: InputContainer, header_count: int) -> int | None:
        length = header_count / self.frame_rate or Fraction(container.duration or 0, av.time_base)
        seconds = min(length or math.inf, self.time_range.end or math.inf) - self.time_range.start
        return None if seconds == math.inf else max(1, round(seconds * self.frame_rate))

    def _decode_frames(self, container: InputContainer, threads: int) -> Iterator[TimedVideoFrame]:
        """Yield every frame from the container's position, with strictly increasing timestamps."""
        stream = select_video_stream(container, self.path)
        decoder, has_keyframe = _create_decoder(stream, threads), False
        all_packets = demux.read_packets(container, self.path)
        packets = (packet for packet in all_packets if packet.stream_index == stream.index)
        default_duration = max(1, round(1 / self.frame_rate / self.time_base)) * self.time_base
        repairer = TimestampRepairer(self.time_base, self.start_time)
        for packet in itertools.chain(packets, [None]):
            # A recording can start between keyframes. Like a player, ignore errors until the first.
            has_keyframe = has_keyframe or packet is None or packet.is_keyframe
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError as error:
                if has_keyframe:
                    time = repairer.apply_offset(None) - self.start_time
                    raise demux.create_corruption_error(self.path, time) from error
                continue
            for frame in frames:
                if frame.is_corrupt and not has_keyframe:
                    continue
                pts = frame.best_effort_timestamp
                duration = (frame.duration or 0) * self.time_base
                if duration * MAX_DECLARED_RATE < 1:  # unknown, or derived from the time base
                    duration = default_duration
                source_time = None if pts is None else pts * self.time_base
                time = repairer.repair(source_time, duration, bool(frame.key_frame))
                if frame.is_corrupt:
                    raise demux.create_corruption_error(self.path, time - self.start_time)
                self._check_video_size(frame.height, frame.width)
                yield frame, time, duration

    def _decode_time_range(
        self, container: InputContainer, threads: int
    ) -> Generator[TimedVideoFrame, None, None]:
        """Yield from the frame displayed at the range's start to the last that starts inside it."""
        start, end = self.time_range.start, self.time_range.end
        demux.seek_to_keyframe(container, start)
        pending, pending_end, is_empty = None, start, True
        for frame, time, duration in self._decode_frames(container, threads):
            playback_time = time - self.start_time
            if start and playback_time <= start:
                pending, pending_end = (frame, time, duration), playback_time + duration
                continue
            if pending:
                yield pending
                pending, is_empty = None, False
            if end is not None and playback_time >= end:
                break
            yield frame, time, duration
            is_empty = False
        if pending and pending_end > start:
            yield pending
        elif is_empty:
            detail = f"from {float(start):g} s on" if start else "to decode"
            raise InputError(f"{self.path} has no frames {detail}")

    def read_frames(
        self, color_format: ColorFormat, with_network_rgb: bool = False
    ) -> Generator[Frame, None, None]:
        normalizer = FrameNormalizer(
            self.size, color_format, self._transform, self._threads, with_network_rgb
        )
        with demux.open_container(self.path) as container:
            frames = self._decode_time_range(container, self._threads)
            yield from normalizer((f, time - self.origin, duration) for f, time, duration in frames)
