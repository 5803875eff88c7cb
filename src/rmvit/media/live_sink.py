"""Live sinks: a network stream, a crash-safe recording, or a virtual camera."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Protocol

import av
from av.container import OutputContainer
from av.video.frame import PictureType

from rmvit.core.errors import OptionError, StreamError
from rmvit.core.file_types import get_extension
from rmvit.core.frame import BT709, RGB, ColorFormat, Frame
from rmvit.core.geometry import Size
from rmvit.media import h264
from rmvit.media.audio_encoder import AudioEncoder
from rmvit.media.live_source import TimedAudioFrame
from rmvit.media.planes import create_video_frame, set_color_tags
from rmvit.media.stream_url import StreamUrl, redact_errors

YUV420_BT709 = ColorFormat(BT709, BT709, BT709, is_subsampled=True)
TIME_BASE = Fraction(1, 1000)
KEYFRAME_INTERVAL_SECONDS = 2
DEFAULT_BITS_PER_PIXEL, MIN_DEFAULT_BIT_RATE = 0.12, 50_000  # x264 rejects under 1 kbit/s
LOW_LATENCY_OPTIONS = {"flush_packets": "1", "max_interleave_delta": "500000"}
RECORDING_MUXERS = {  # with these options, a file is always playable up to its last half second
    "mkv": ("matroska", {"cluster_time_limit": "500"}),
    "mp4": (
        "mp4",
        {"movflags": "empty_moov+default_base_moof+delay_moov", "frag_duration": "500000"},
    ),
}
DRIVER_HELP = {
    "win32": "install OBS Studio, which includes the driver",
    "darwin": "install OBS Studio 30 or later, and start and stop its virtual camera once",
}.get(sys.platform, "install v4l2loopback, then run `sudo modprobe v4l2loopback exclusive_caps=1`")

# Arguments: a frame (None to send only audio), its timestamp, the audio received since the previous
# call, and the timestamp up to which missing audio is silence. All are in seconds, on one clock.
type SendFrame = Callable[[Frame | None, float, Sequence[TimedAudioFrame], float], None]


class LiveSink(Protocol):
    label: str  # safe to log
    color_format: ColorFormat  # of the frames that it accepts
    can_reconnect: bool

    def connect(self, size: Size, frame_rate: float) -> AbstractContextManager[SendFrame]:
        """Open one connection. `frame_rate` is nominal; failures raise `StreamError`."""


class VirtualCameraSink:
    label, color_format, can_reconnect = "the virtual camera", RGB, True

    def __init__(self) -> None:
        try:
            import pyvirtualcam
        except ModuleNotFoundError:
            raise OptionError("a virtual camera needs rmvit's camera extra, which is GPL") from None
        self._open_camera = pyvirtualcam.Camera

    @contextmanager
    def connect(self, size: Size, frame_rate: float) -> Iterator[SendFrame]:
        try:
            with self._open_camera(size.width, size.height, frame_rate) as camera:
                yield lambda frame, *_: camera.send(frame.planes[0]) if frame else None
        except RuntimeError as error:
            reason = " ".join(str(error).splitlines())  # one line per back end
            advice = f"if the driver is missing, {DRIVER_HELP}"
            raise StreamError(f"no virtual camera is available: {reason} ({advice})") from error


class _LiveEncoder:
    """Encodes zero-latency H.264 and AAC. Output timestamps start at 0 with the first frame."""

    def __init__(
        self, output: OutputContainer, codec: str, size: Size, frame_rate: float, bit_rate: int
    ) -> None:
        self._output, self._last_pts, self._keyframe_pts = output, -1, 0
        self._origin: float | None = None
        options = h264.get_live_options(codec, bit_rate)
        if codec == h264.NVENC:  # otherwise its forced I-frames are not random access points
            options["forced-idr"] = "1"
        video = output.add_stream(
            codec,
            Fraction(frame_rate).limit_denominator(1001),
            options,
            time_base=TIME_BASE,
            height=size.height,
            width=size.width,
            bit_rate=bit_rate,
        )
        assert isinstance(video, av.VideoStream)
        self._video, encoder = video, video.codec_context
        encoder.gop_size = round(KEYFRAME_INTERVAL_SECONDS * frame_rate)
        encoder.thread_count = 1 + (size.height * size.width > 10**6)
        set_color_tags(encoder, YUV420_BT709)
        # Streaming services require an audio track, even a silent one.
        self._audio = AudioEncoder(output, "aac", 48000, av.AudioLayout("stereo"))
        self._audio.pad_with_silence(0)
        output.start_encoding()

    def send_frame(
        self,
        frame: Frame | None,
        time: float,
        audio_frames: Sequence[TimedAudioFrame],
        silence_end: float,
    ) -> None:
        self._origin = origin = time if self._origin is None else self._origin
        for audio_frame, audio_time in audio_frames:
            if audio_time >= origin:
                self._output.mux(self._audio.encode_frame(audio_frame, audio_time - origin))
        self._output.mux(self._audio.pad_with_silence(silence_end - origin))
        if frame is None:
            return
        video_frame = create_video_frame(frame.planes, "yuv420p", self._video.codec_context)
        self._last_pts = pts = max(self._last_pts + 1, round((time - origin) / TIME_BASE))
        video_frame.pts, video_frame.time_base = pts, TIME_BASE
        # `gop_size` counts frames, so dropped frames would lengthen the interval. A client that
        # joins receives no video until the next keyframe, and may take the stream for audio only.
        if (pts - self._keyframe_pts) * TIME_BASE >= KEYFRAME_INTERVAL_SECONDS:
            video_frame.pict_type = PictureType.I
        packets = self._video.encode(video_frame)
        if any(packet.is_keyframe for packet in packets):
            self._keyframe_pts = pts
        self._output.mux(packets)

    def flush(self) -> None:
        self._output.mux([*self._video.encode(None), *self._audio.stream.encode(None)])


class EncodedSink:
    """A network stream or a recording.

    Args:
        target: A stream URL, or the path of a .mkv or .mp4 file.
        kilobits: Video bit rate in kbit/s, or None for `DEFAULT_BITS_PER_PIXEL`.
        use_gpu_encoder: Whether NVENC may be used.
    """

    color_format = YUV420_BT709

    def __init__(self, target: str, kilobits: int | None, use_gpu_encoder: bool) -> None:
        self._kilobits, self._use_gpu_encoder = kilobits, use_gpu_encoder
        self._url = StreamUrl(target, "w") if "://" in target else None
        self.path = None if self._url else Path(target)
        if self.path and get_extension(self.path) not in RECORDING_MUXERS:
            # The value is omitted: it may be a mistyped URL that contains a stream key.
            raise OptionError("sink must be `virtual-camera`, a stream URL, or a .mkv or .mp4 file")
        self.label = self._url.label if self._url else target
        self.can_reconnect = self.path is None

    def _open_container(self) -> AbstractContextManager[OutputContainer]:
        if self._url:
            return self._url.open_container(**LOW_LATENCY_OPTIONS)
        assert self.path
        muxer, options = RECORDING_MUXERS[get_extension(self.path)]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return av.open(
            f"file:{self.path}", "w", muxer, container_options=LOW_LATENCY_OPTIONS | options
        )

    @contextmanager
    def connect(self, size: Size, frame_rate: float) -> Iterator[SendFrame]:
        default_bit_rate = round(DEFAULT_BITS_PER_PIXEL * size.height * size.width * frame_rate)
        default_bit_rate = max(default_bit_rate, MIN_DEFAULT_BIT_RATE)
        bit_rate = 1000 * self._kilobits if self._kilobits else default_bit_rate
        with redact_errors(self.label), self._open_container() as output:
            codec = h264.select_encoder(size, self._use_gpu_encoder)
            encoder = _LiveEncoder(output, codec, size, frame_rate, bit_rate)
            yield encoder.send_frame
            encoder.flush()
