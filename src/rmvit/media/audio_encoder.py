"""Encodes audio and keeps it aligned with its timestamps."""

from fractions import Fraction

import av
from av.container import OutputContainer

BIT_RATE_PER_CHANNEL = 96_000  # bits per second
MAX_DRIFT_SECONDS = 0.04  # beyond this, silence is inserted or frames are dropped
# By channel count. Encoders support only these standard layouts.
LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}


class AudioEncoder:
    """Adds an audio stream to `output`. The caller muxes the packets that the methods return.

    Args:
        output: A container that has not started encoding.
        codec: FFmpeg's encoder name.
        sample_rate: In Hz; if the codec does not support it, the next higher or the highest rate.
        layout: Replaced by the standard layout with the same channel count.
    """

    def __init__(
        self, output: OutputContainer, codec: str, sample_rate: int, layout: av.AudioLayout
    ) -> None:
        supported_rates, channel_count = av.Codec(codec, "w").audio_rates, layout.nb_channels
        rates = sorted(supported_rates or [sample_rate])
        rate = next((rate for rate in rates if rate >= sample_rate), rates[-1])
        name, bit_rate = (
            LAYOUTS.get(channel_count, layout.name),
            BIT_RATE_PER_CHANNEL * channel_count,
        )
        # Opus mapping family 255 has up to 255 independent channels.
        is_discrete_opus = codec == "libopus" and channel_count not in LAYOUTS
        options = {"mapping_family": "255"} if is_discrete_opus else {}
        stream = output.add_stream(codec, rate, options, layout=name, bit_rate=bit_rate)
        assert isinstance(stream, av.AudioStream)
        self.stream, self._encoder = stream, stream.codec_context
        self._resamplers: dict[object, av.AudioResampler] = {}  # only the latest input format's
        self._next_pts: int | None = None  # in samples

    def encode_frame(self, frame: av.AudioFrame, time: float | None) -> list[av.Packet]:
        """Resample and encode `frame`, which starts at `time` seconds; None appends it.

        A gap before `time` is filled with silence. A frame that ends more than
        `MAX_DRIFT_SECONDS` before the end of the audio already encoded is dropped.
        """
        encoder, packets = self._encoder, []
        if time is not None:
            packets = self.pad_with_silence(time)
            overlap_seconds = (self._next_pts or 0) / encoder.rate - time
            if overlap_seconds > MAX_DRIFT_SECONDS + frame.samples / frame.rate:
                return packets
        if (key := (frame.format.name, frame.layout.name, frame.rate)) not in self._resamplers:
            resampler = av.AudioResampler(encoder.format, encoder.layout, encoder.rate)
            self._resamplers = {key: resampler}
        frame.pts = None
        for resampled in self._resamplers[key].resample(frame):
            packets += self._append_frame(resampled)
        return packets

    def pad_with_silence(self, end_time: float) -> list[av.Packet]:
        """Encode silence up to `end_time` seconds. The first call sets the stream's start time."""
        encoder, end_pts, packets = self._encoder, round(end_time * self._encoder.rate), []
        self._next_pts = end_pts if self._next_pts is None else self._next_pts
        if end_pts - self._next_pts > MAX_DRIFT_SECONDS * encoder.rate:
            assert encoder.format is not None
            for pts in range(self._next_pts, end_pts, encoder.rate):
                sample_count = min(encoder.rate, end_pts - pts)
                silence = av.AudioFrame(encoder.format.name, encoder.layout.name, sample_count)
                silence.rate = encoder.rate
                for plane in silence.planes:
                    plane.update(bytes(plane.buffer_size))
                packets += self._append_frame(silence)
        return packets

    def _append_frame(self, frame: av.AudioFrame) -> list[av.Packet]:
        frame.pts, frame.time_base = self._next_pts or 0, Fraction(1, frame.rate)
        self._next_pts = frame.pts + frame.samples
        return self.stream.encode(frame)
