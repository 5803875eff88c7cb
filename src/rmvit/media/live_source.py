"""Live sources: a camera, a microphone, a network stream, or a file played in real time."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
from av.container import InputContainer

from rmvit.core.errors import InputError, OptionError, StreamError
from rmvit.core.frame import ColorFormat, Frame
from rmvit.core.geometry import Size
from rmvit.media import demux, devices
from rmvit.media.display_transform import DisplayTransform
from rmvit.media.frame_normalizer import FrameNormalizer
from rmvit.media.frame_rate_converter import FrameRateConverter
from rmvit.media.stream_url import StreamUrl, redact_errors
from rmvit.media.video_reader import MAX_DECLARED_RATE, TimedVideoFrame, select_video_stream

DEFAULT_CAMERA_SIZE, DEFAULT_FRAME_RATE, MAX_FRAME_RATE = Size(720, 1280), 30.0, 60.0
# A source whose timestamps lag the local clock by more than this is resynchronized.
MAX_LAG_SECONDS, MAX_FILE_LAG_SECONDS = 1.0, 0.2
MAX_SKEW_SECONDS = 3  # between a frame and the latest packet, from reordering and interleaving
PROBE_SECONDS = 5  # must exceed the keyframe interval: a server may send no video before a keyframe
PROBE_OPTIONS = {"analyzeduration": str(PROBE_SECONDS * 10**6), "fpsprobesize": "3"}

type TimedAudioFrame = tuple[av.AudioFrame, float]  # with its timestamp, on `time.monotonic`
type AudioCallback = Callable[[TimedAudioFrame], None]


@dataclass(frozen=True)
class CapturedFrame:
    """`frame.time` and its packet's `arrival_time` are both on the `time.monotonic` clock."""

    frame: Frame
    arrival_time: float
    send_count: int = 1  # more than 1 to reach a frame rate above the source's


class SourceClock:
    """Maps source timestamps, in seconds, to `time.monotonic` by the minimum observed delay."""

    def __init__(self, is_file: bool) -> None:
        self._is_file, self._max_lag = is_file, MAX_FILE_LAG_SECONDS if is_file else MAX_LAG_SECONDS
        self._offset: float | None = None
        self._packet_timestamp = 0.0

    def to_local_time(self, timestamp: float | None) -> float | None:
        """Return None if unknown, or if a stream's clock jumps between it and the last packet."""
        if timestamp is None or self._offset is None:
            return None
        is_continuous = self._is_file or abs(timestamp - self._packet_timestamp) <= MAX_SKEW_SECONDS
        return timestamp + self._offset if is_continuous else None

    def record_packet(self, timestamp: float) -> float:
        """Update the offset for a packet that just arrived; return the seconds until it is due."""
        delay, self._packet_timestamp = time.monotonic() - timestamp, timestamp
        if self._offset is None or delay > self._offset + self._max_lag:
            self._offset = delay
        elif not self._is_file:
            self._offset = min(self._offset, delay)
        return self._offset - delay


def _read_packets(
    container: InputContainer, streams: list[av.stream.Stream], path: Path | None
) -> Iterator[av.Packet]:
    """Yield the packets of `streams`, then empty ones that flush their decoders."""
    if path:
        yield from (p for p in demux.read_packets(container, path) if p.stream in streams)
        for stream in streams:
            packet = av.Packet()
            packet.stream, packet.time_base = stream, stream.time_base
            yield packet
        return
    while True:
        try:
            yield from container.demux(tuple(streams))
            return
        except av.BlockingIOError:  # devices on macOS are non-blocking
            time.sleep(0.002)


class LiveSource:
    """Each `read_*` call opens one connection, and raises `StreamError` when it is lost.

    Args:
        name: `camera[:QUERY]`, `microphone:QUERY`, a stream URL or a file path.
        size: The output size, also requested from a camera, or None for the source's.
        frame_rate: The output frames per second, also requested from a camera, or None for the
            source's, up to `MAX_FRAME_RATE`.

    Attributes:
        input_rate: The source's nominal frames per second, known after its first frame.
    """

    def __init__(
        self, name: str, size: Size | None = None, frame_rate: float | None = None
    ) -> None:
        if frame_rate is not None and not 1 <= frame_rate <= MAX_FRAME_RATE:
            raise OptionError(f"fps must be from 1 to {MAX_FRAME_RATE:g}, got {frame_rate:g}")
        self.label, self.path, self.size = name, None, size
        self.input_rate, self.has_audio = DEFAULT_FRAME_RATE, False
        self._requested_rate, self._rate_converter = frame_rate, FrameRateConverter()
        self._camera_rate: float | None = None
        self._arrival_time, self._transform = 0.0, DisplayTransform()
        self._open_container: Callable[[], AbstractContextManager[InputContainer]]
        prefix, _, query = name.partition(":")
        self._media_type: devices.MediaType = "audio" if prefix == "microphone" else "video"
        if "://" in name:
            url = StreamUrl(name, "r")
            self.label = url.label
            self._open_container = partial(url.open_container, **PROBE_OPTIONS)
        elif prefix in ("camera", "microphone"):
            device = devices.find_device(self._media_type, query)
            mode = devices.CameraMode(size or DEFAULT_CAMERA_SIZE, frame_rate or DEFAULT_FRAME_RATE)
            self.label = device.description
            self._open_container = partial(self._open_device, device, mode)
        elif Path(name).is_file():
            self.path = Path(name)
            self._open_container = partial(demux.open_container, self.path)
        else:
            # The value is omitted: it may be a mistyped URL that contains a stream key.
            raise InputError("source must be an existing file, a stream URL or `camera`")

    @property
    def frame_rate(self) -> float:
        """The output frames per second."""
        return self._requested_rate or min(MAX_FRAME_RATE, self.input_rate)

    def _open_device(self, device: devices.Device, mode: devices.CameraMode) -> InputContainer:
        container, self._camera_rate = devices.open_device(self._media_type, device, mode)
        return container

    def _decode_frames(
        self, stop_event: threading.Event, on_audio: AudioCallback | None
    ) -> Iterator[TimedVideoFrame]:
        with redact_errors(self.label), self._open_container() as container:
            streams: list[av.stream.Stream] = list(container.streams.audio[:1]) if on_audio else []
            self.has_audio = bool(streams)
            if self._media_type == "video":
                if not (self.path or container.streams.video):
                    raise StreamError(f"{self.label}: no video keyframe within {PROBE_SECONDS} s")
                video = select_video_stream(container, self.label)
                rate = self._camera_rate or float(video.guessed_rate or 0)
                is_plausible = 0 < rate <= MAX_DECLARED_RATE
                self.input_rate = rate if is_plausible else DEFAULT_FRAME_RATE
                self._transform = DisplayTransform.from_stream(video)
                streams.insert(0, video)
            clock, duration = SourceClock(self.path is not None), Fraction(1 / self.input_rate)
            for packet in _read_packets(container, streams, self.path):
                if packet.stream is streams[0] and packet.dts is not None:
                    stop_event.wait(clock.record_packet(float(packet.dts * packet.time_base)))
                    self._arrival_time = time.monotonic()
                if stop_event.is_set():
                    return
                try:
                    frames = packet.decode()
                except av.InvalidDataError:
                    continue  # a live stream recovers at its next keyframe
                for frame in frames:
                    assert isinstance(frame, av.VideoFrame | av.AudioFrame)
                    local_time = clock.to_local_time(frame.time)
                    if isinstance(frame, av.VideoFrame):
                        yield frame, Fraction(local_time or time.monotonic()), duration
                    elif on_audio and local_time:
                        on_audio((frame, local_time))
        if not self.path:
            raise StreamError(f"{self.label}: the stream ended")
        stop_event.wait(float(duration))  # the last frame's, before a loop restarts

    def read_audio(self, stop_event: threading.Event, on_audio: AudioCallback) -> None:
        """Pass a microphone's frames to `on_audio` until `stop_event` is set."""
        for _ in self._decode_frames(stop_event, on_audio):
            pass

    def read_frames(
        self, color_format: ColorFormat, stop_event: threading.Event, on_audio: AudioCallback | None
    ) -> Iterator[CapturedFrame]:
        """Yield frames in `color_format`, and pass audio to `on_audio`, until `stop_event` is set.

        The first frame of the first connection fixes `size`, which is rounded up to even sides.
        """
        frames = self._decode_frames(stop_event, on_audio)
        if (first := next(frames, None)) is None:
            if stop_event.is_set():
                return
            raise StreamError(f"{self.label}: no frames were decoded")
        transform = self._transform.merge_frame_metadata(first[0])
        height, width = self.size or transform.get_display_size(first[0])
        self.size = Size(height + height % 2, width + width % 2)
        normalizer = FrameNormalizer(self.size, color_format, self._transform)
        frames = itertools.chain([first], frames)
        if self._requested_rate or self.input_rate > MAX_FRAME_RATE:
            frames = self._rate_converter.convert_frames(frames, self.frame_rate)
        for frame in normalizer(frames):
            yield CapturedFrame(frame, self._arrival_time, round(frame.duration * self.frame_rate))
