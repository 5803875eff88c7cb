"""Copies or transcodes a source's audio and subtitles, synchronized with the output video."""

import io
import math
from collections.abc import Iterator
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import Any, cast

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from rmvit.core.errors import InputError
from rmvit.media import demux, metadata
from rmvit.media.audio_encoder import LAYOUTS, AudioEncoder
from rmvit.media.formats import OutputFormat
from rmvit.media.timestamps import TimestampRepairer
from rmvit.media.video_reader import VideoReader

PRIMING_SECONDS = Fraction(1, 20)  # audio before time 0 that a decoder can require
LEAD_IN_SECONDS = 1  # decode errors before this are ignored: a recording can start mid-packet


def _can_mux(stream: Stream, format: OutputFormat) -> bool:
    """Return whether the muxer accepts the parameters of `stream`, such as its sample rate."""
    try:
        with av.open(io.BytesIO(), "w", format.name) as output:
            output.add_stream_from_template(stream)
            output.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True


def _has_variable_configuration(stream: av.AudioStream, source: VideoReader) -> bool:
    """Return whether AAC changes its rate or channels, which only MPEG-TS can signal."""
    if (stream.container.format.name, stream.codec_context.name) != ("mpegts", "aac"):
        return False
    configurations, end = set(), source.start_time + (source.time_range.end or math.inf)
    with demux.open_container(source.path) as container:
        for packet in container.demux(container.streams[stream.index]):
            header = int.from_bytes(bytes(packet)[:4])
            if header >> 20 == 0xFFF:  # the ADTS sync word
                configurations.add(header & 0xFDC0)  # profile, sample rate and channels
            end -= (packet.duration or 0) * packet.time_base
            if len(configurations) > 1 or end < source.start_time:
                break
    return len(configurations) > 1


class _StreamCopier:
    def __init__(self, stream: Stream, output: OutputContainer) -> None:
        self.stream = output.add_stream_from_template(stream)

    def convert_packet(self, packet: av.Packet | None) -> list[av.Packet]:
        return [packet] if packet else []


class _AudioTranscoder:
    def __init__(self, stream: av.AudioStream, output: OutputContainer, codec: str) -> None:
        self._decoder = decoder = stream.codec_context
        self._encoder = AudioEncoder(output, codec, decoder.rate, decoder.layout)
        self.stream = self._encoder.stream

    def convert_packet(self, packet: av.Packet | None) -> list[av.Packet]:
        frames = self._decoder.decode(packet)
        packets = [p for frame in frames for p in self._encoder.encode_frame(frame, frame.time)]
        return packets + (self.stream.encode(None) if packet is None else [])


class _TextSubtitleTranscoder:
    def __init__(self, stream: Stream, output: OutputContainer, codec: str) -> None:
        self._decoder = cast(Any, stream.codec_context)  # PyAV's stubs omit most subtitle methods
        self._decoder.open()
        self.stream = output.add_stream(codec, time_base=Fraction(1, 1000))
        self._encoder = cast(Any, self.stream.codec_context)
        self._encoder.subtitle_header = self._decoder.subtitle_header

    def convert_packet(self, packet: av.Packet | None) -> list[av.Packet]:
        cue = packet and self._decoder.decode2(packet)
        if not (packet and cue and len(cue)):
            return []
        encoded = self._encoder.encode_subtitle(cue)
        encoded.time_base, encoded.duration = packet.time_base, packet.duration
        encoded.pts = encoded.dts = packet.pts
        return [encoded]


type _Track = _StreamCopier | _AudioTranscoder | _TextSubtitleTranscoder


class PassthroughMuxer:
    """Adds an output stream for each audio and subtitle stream that `format` supports.

    Args:
        source: Supplies the time range and the origin of the output's timestamps.
        container: A second handle on the source's file, read at the writer's position
            independently of the video decoder.
        output: A container that has not started encoding.
        format: The format of `output`.
    """

    def __init__(
        self,
        source: VideoReader,
        container: InputContainer,
        output: OutputContainer,
        format: OutputFormat,
    ) -> None:
        self._source, self._output = source, output
        self._tracks: dict[int, _Track] = {}
        self.languages: dict[int, str | None] = {}  # by index, of the output streams with packets
        for stream in container.streams:
            if track := self._create_track(stream, format):
                self._tracks[stream.index] = track
                track.stream.disposition = stream.disposition
                tags = {k: v for k, v in stream.metadata.items() if k in ("language", "title")}
                track.stream.metadata.update(tags)
        # Seeking would skip a subtitle that starts earlier and is still displayed.
        if all(track.stream.type == "audio" for track in self._tracks.values()):
            demux.seek_to_keyframe(container, source.time_range.start)
        self._packets = self._read_packets(container)
        self._pending: tuple[av.Packet, Fraction] | None = None

    def _create_track(self, stream: Stream, format: OutputFormat) -> _Track | None:
        codecs = {"audio": format.audio_codecs, "subtitle": format.subtitle_codecs}.get(stream.type)
        if not codecs:
            return None
        if stream.codec_context is None:
            # Phones add spatial audio in a proprietary codec, alongside a standard track.
            can_decode_audio = any(s.codec_context for s in stream.container.streams.audio)
            if stream.type == "audio" and not can_decode_audio:
                raise InputError(f"{self._source.path} has audio that FFmpeg cannot decode")
            return None
        if isinstance(stream, av.AudioStream) and not stream.codec_context.rate:
            return None  # a broadcast can declare a stream that has no packets
        codec = stream.codec_context.codec
        can_copy = any(fnmatchcase(codec.canonical_name, pattern) for pattern in codecs)
        if isinstance(stream, av.AudioStream):
            can_copy = can_copy and _can_mux(stream, format)
            if not can_copy or _has_variable_configuration(stream, self._source):
                has_standard_layout = stream.codec_context.layout.nb_channels in LAYOUTS
                encoder = codecs[0] if has_standard_layout else format.multichannel_encoder
                return _AudioTranscoder(stream, self._output, encoder)
        if can_copy:
            return _StreamCopier(stream, self._output)
        return _TextSubtitleTranscoder(stream, self._output, codecs[0]) if codec.text_sub else None

    def _read_packets(self, container: InputContainer) -> Iterator[tuple[av.Packet, Fraction]]:
        """Yield each track's packets with output timestamps, and their start times in seconds."""
        repairers: dict[int, TimestampRepairer] = {}
        for packet in demux.read_packets(container, self._source.path) if self._tracks else ():
            if (index := packet.stream_index) not in self._tracks:
                continue
            stream = container.streams[index]
            is_text = stream.codec_context is not None and stream.codec_context.codec.text_sub
            if is_text and metadata.contains_location(bytes(packet)):
                continue
            time_base = demux.to_fraction(packet.time_base)
            repairer = repairers.setdefault(index, TimestampRepairer(time_base))
            origin_pts = round(self._source.origin / time_base)
            time = None if packet.pts is None else (packet.pts - origin_pts) * time_base
            start, duration = repairer.apply_offset(time), (packet.duration or 0) * time_base
            if stream.type == "audio":
                if start + duration < -PRIMING_SECONDS:
                    continue
            elif time is not None and start < 0:  # clip a subtitle to time 0
                time, duration = time - start, duration + start
                if duration <= 0:
                    continue
            time = repairer.repair(time, duration)
            packet.pts = packet.dts = int(time / time_base)
            packet.duration = int(duration / time_base)
            yield packet, time

    def write_until(self, end_time: Fraction | float) -> None:
        """Mux the packets that start before `end_time` seconds of output time."""
        while (pending := self._pending or next(self._packets, None)) is not None:
            packet, time = self._pending = pending
            if time >= end_time:
                return
            self._pending = None
            self._write_packet(self._tracks[packet.stream_index], packet, time)

    def finish(self, video_end_time: Fraction) -> None:
        """Flush all tracks. They stop at `video_end_time` only if the time range has an end."""
        self.write_until(math.inf if self._source.time_range.end is None else video_end_time)
        for track in self._tracks.values():
            self._write_packet(track, None, video_end_time)

    def _write_packet(self, track: _Track, packet: av.Packet | None, time: Fraction) -> None:
        try:
            packets = track.convert_packet(packet)
        except av.InvalidDataError as error:
            if time < LEAD_IN_SECONDS:
                return
            path = self._source.path
            raise demux.create_corruption_error(path, time, "has damaged audio") from error
        for converted in packets:
            converted.stream = track.stream
            self._output.mux_one(converted)
            self.languages[track.stream.index] = track.stream.language
