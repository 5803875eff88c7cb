"""Opens containers, reads their packets, and detects truncation and corruption."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

from rmvit.core.errors import InputError
from rmvit.media.discontinuities import DiscontinuityRemover, PacketTiming
from rmvit.media.framing import FramingValidator

CONCATENABLE_FORMATS = ("mpegts", "mpeg", "flv")  # their clocks can jump or restart
DURATION_TOLERANCE_SECONDS = 1  # a complete file can be this much shorter than its header declares


def to_fraction(value: av.AVRational | Fraction | int) -> Fraction:
    """Convert one of PyAV's rational numbers."""
    return Fraction(value.numerator, value.denominator)


def create_corruption_error(path: Path, time: Fraction, problem: str = "is damaged") -> InputError:
    """Return an error that locates `problem` at `time` seconds from the start of playback."""
    return InputError(f"{path} {problem} at {max(0.0, float(time)):.2f} s")


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """Open `path` with every FFmpeg protocol disabled, so that it cannot refer to other resources.

    Raises:
        InputError: If opening fails, or FFmpeg raises an error inside the `with` block.
    """
    try:
        file = path.open("rb", buffering=0)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    with file:
        try:
            options = {"protocol_whitelist": "none"}
            container = av.open(file, "r", container_options=options, buffer_size=1 << 18)
        except (av.FFmpegError, OSError) as error:
            raise InputError(
                f"{path} is damaged, unfinished, or not a video (playlists are not followed)"
            ) from error
        try:
            with container:
                yield container
        except av.FFmpegError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error


def get_start_time(container: InputContainer) -> Fraction:
    """Return the timestamp at which playback starts, in seconds."""
    start_times = [
        stream.start_time * stream.time_base
        for stream in container.streams
        if stream.type in ("video", "audio") and stream.start_time is not None and stream.time_base
    ]
    return min(start_times, default=Fraction(0))


def seek_to_keyframe(container: InputContainer, time: Fraction) -> None:
    """Seek to a keyframe before `time` seconds of playback, if the format has a reliable index."""
    time -= 1  # frames displayed just before a keyframe can depend on the previous keyframe
    if time > 0 and container.format.name.startswith(("mov", "matroska", "mxf", "avi")):
        container.seek(int((get_start_time(container) + time) * av.time_base))


def read_packets(container: InputContainer, path: Path) -> Iterator[av.Packet]:
    """Yield the non-empty packets of every stream, from the current position to the end.

    In formats that can be concatenated, the timestamps continue across clock discontinuities.

    Raises:
        InputError: If packets are corrupt or missing. `path` is the container's file.
    """
    start_time, end_time, problems = get_start_time(container), None, list[str]()

    def read_until_problem() -> Iterator[av.Packet]:
        try:
            with path.open("rb") as file:
                yield from _validate_packets(container, file)
        except _DamageError as error:
            problems.append(str(error))
        except (av.FFmpegError, OSError):
            problems.append("is damaged")

    packets = read_until_problem()
    if container.format.name in CONCATENABLE_FORMATS:
        packets = _remove_discontinuities(packets, bool(container.streams.audio))
    for packet in packets:
        if (time := get_packet_time(packet)) is not None:
            time += (packet.duration or 0) * packet.time_base
            end_time = time if end_time is None else max(end_time, time)
        yield packet
    if end_time is not None and _is_truncated(container, path, end_time):
        problems.append("is truncated")
    if problems:
        raise create_corruption_error(path, (end_time or start_time) - start_time, problems[0])


class _DamageError(Exception):
    """Its message is the `problem` argument of `create_corruption_error`."""


def get_packet_time(packet: av.Packet) -> Fraction | None:
    """Return the timestamp in seconds, or None if it is missing or in a data stream."""
    assert packet.stream is not None
    timestamp = packet.dts if packet.pts is None else packet.pts
    if timestamp is None or packet.stream.type == "data":
        return None
    return timestamp * to_fraction(packet.time_base)


def _validate_packets(container: InputContainer, file: BinaryIO) -> Iterator[av.Packet]:
    framing, is_first = FramingValidator(file, container.format.name), True
    is_mpeg_ts, expected_dts = container.format.name == "mpegts", dict[int, int]()
    has_packet_loss = False
    for packet in container.demux():
        if not packet.size:
            continue
        assert packet.stream is not None
        if not is_mpeg_ts:
            if packet.is_corrupt and packet.stream.type in ("video", "audio"):
                raise _DamageError("is truncated or damaged")
        elif packet.stream.type == "video" and packet.dts is not None and packet.duration:
            # The flag also marks concatenated recordings, which resume at a keyframe.
            has_packet_loss = packet.is_corrupt or (has_packet_loss and not packet.is_keyframe)
            gap = packet.dts - expected_dts.get(packet.stream_index, packet.dts)
            if has_packet_loss and not packet.is_keyframe and gap > packet.duration / 2:
                raise _DamageError("is damaged")
            expected_dts[packet.stream_index] = packet.dts + packet.duration
        if packet.pos is not None:
            # Damage before the first packet is outside the range that a seek selected.
            if (problem := framing.find_problem(packet.pos)) and not is_first:
                raise _DamageError(problem)
            is_first = False
        yield packet
    if problem := framing.find_problem():
        raise _DamageError(problem)


def _attach_timing(packets: Iterator[av.Packet]) -> Iterator[tuple[av.Packet, PacketTiming | None]]:
    previous_timings: dict[int, PacketTiming] = {}
    for packet in packets:
        assert packet.stream is not None
        if (time := get_packet_time(packet)) is None:
            yield packet, None
            continue
        index, time_base = packet.stream_index, to_fraction(packet.time_base)
        dts = time if packet.dts is None else packet.dts * time_base
        duration = (packet.duration or 0) * time_base
        if duration <= Fraction(1, 1000) and (previous := previous_timings.get(index)):  # unknown
            duration = dts - previous.dts if 0 < dts - previous.dts <= 1 else previous.duration
        timing = PacketTiming(index, packet.stream.type, dts, time, duration, packet.is_keyframe)
        previous_timings[index] = timing
        yield packet, timing


def _remove_discontinuities(packets: Iterator[av.Packet], has_audio: bool) -> Iterator[av.Packet]:
    timed_packets = _attach_timing(packets)
    for packet, offset in DiscontinuityRemover(has_audio).compute_offsets(timed_packets):
        if offset:
            ticks = round(offset / to_fraction(packet.time_base))
            packet.pts, packet.dts = (
                t if t is None else t + ticks for t in (packet.pts, packet.dts)
            )
        yield packet


def _is_truncated(container: InputContainer, path: Path, end_time: Fraction) -> bool:
    format_name, file_size = container.format.name, path.stat().st_size
    max_duration = end_time + DURATION_TOLERANCE_SECONDS
    if format_name.startswith("mov"):
        last_entries = (s.index_entries[-1] for s in container.streams if len(s.index_entries))
        return any(entry.pos + entry.size > file_size for entry in last_entries)
    duration = container.duration if format_name.startswith(("matroska", "mxf", "flv")) else None
    return duration is not None and max_duration < Fraction(duration, av.time_base)
