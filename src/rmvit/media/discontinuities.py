"""Removes clock discontinuities from interleaved packets, keeping the streams synchronized."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction

LOOKAHEAD_PACKETS = 128  # spans the interleaving delay between streams
MAX_GAP_SECONDS = 1  # a longer gap in every stream is a discontinuity
MAX_VIDEO_ONLY_GAP_SECONDS = 10  # without audio, a shorter gap can be a variable frame rate
MAX_AUDIO_OVERLAP_SECONDS = Fraction(1, 8)  # encoder priming and padding, which can be dropped


@dataclass(frozen=True)
class PacketTiming:
    """A packet's stream, and its timestamps and duration in seconds."""

    stream_index: int
    stream_type: str
    dts: Fraction
    pts: Fraction
    duration: Fraction
    is_keyframe: bool = True


@dataclass
class _StreamState:
    previous: PacketTiming
    offset: Fraction  # added to the timestamps of the stream's current segment
    end_time: Fraction  # the latest presentation end, including `offset`
    is_joining: bool = False  # whether no packet has been kept since `offset` changed
    alignment: Fraction = Fraction(0)  # added to `offset` to make audio contiguous


class DiscontinuityRemover:
    """Gives each segment between two discontinuities one offset, which all streams share.

    The offset makes the video continuous. It is larger if more than `MAX_AUDIO_OVERLAP_SECONDS`
    of audio would overlap. Audio stays within half a packet of its position relative to the video.
    """

    def __init__(self, has_audio: bool) -> None:
        self._max_gap = MAX_GAP_SECONDS if has_audio else MAX_VIDEO_ONLY_GAP_SECONDS
        self._streams: dict[int, _StreamState] = {}
        self._offset = Fraction(0)

    def compute_offsets[T](
        self, packets: Iterable[tuple[T, PacketTiming | None]]
    ) -> Iterator[tuple[T, Fraction]]:
        """Yield each packet with the seconds to add to its timestamps; drop overlapping audio."""
        iterator, window = iter(packets), deque[tuple[T, PacketTiming | None]]()
        while True:
            while len(window) < LOOKAHEAD_PACKETS and (item := next(iterator, None)):
                window.append(item)
            if not window:
                return
            packet, timing = window[0]
            offset: Fraction | None = self._offset
            if timing and timing.stream_type in ("video", "audio"):
                offset = self._advance_stream(timing, (t for _, t in window if t))
            window.popleft()
            if offset is not None:
                yield packet, offset

    def _is_discontinuous(self, previous: PacketTiming, timing: PacketTiming) -> bool:
        step = timing.dts - previous.dts
        max_backward_step = 0 if timing.is_keyframe else MAX_GAP_SECONDS  # frames can be reordered
        return not -max_backward_step <= step <= previous.duration + self._max_gap

    def _advance_stream(
        self, timing: PacketTiming, window: Iterable[PacketTiming]
    ) -> Fraction | None:
        if (state := self._streams.get(timing.stream_index)) is None:
            state = _StreamState(timing, self._offset, timing.pts + self._offset)
            self._streams[timing.stream_index] = state
        previous_offset, gap = state.offset, timing.pts + state.offset - state.end_time
        is_discontinuous = self._is_discontinuous(state.previous, timing)
        shared_gap = timing.pts + self._offset - state.end_time
        if is_discontinuous or self._offset != state.offset:
            time, latest_end = state.end_time + gap, max(s.end_time for s in self._streams.values())
            fits_shared_offset = (
                self._offset != state.offset
                and shared_gap >= -MAX_AUDIO_OVERLAP_SECONDS - timing.duration
                and state.end_time + shared_gap <= latest_end + MAX_VIDEO_ONLY_GAP_SECONDS
            )
            is_reset = is_discontinuous and gap < 0
            if fits_shared_offset and (is_reset or gap > max(abs(shared_gap), timing.duration)):
                state.offset = self._offset  # another stream reached this discontinuity first
            elif is_reset or (is_discontinuous and time > latest_end + self._max_gap):
                state.offset = self._offset = self._compute_segment_offset(window)
        state.previous, state.is_joining = (
            timing,
            state.is_joining or state.offset != previous_offset,
        )
        if state.is_joining and timing.stream_type == "audio":
            gap = timing.pts + state.offset - state.end_time
            if gap < -timing.duration / 2:
                return None
            state.alignment = -gap if gap <= timing.duration / 2 else Fraction(0)
        offset, state.is_joining = state.offset + state.alignment, False
        state.end_time = max(state.end_time, timing.pts + offset + timing.duration)
        return offset

    def _compute_segment_offset(self, window: Iterable[PacketTiming]) -> Fraction:
        """Return the offset for the segment that starts at the first packet of `window`."""
        timings, video_offsets, audio_offsets = list(window), list[Fraction](), list[Fraction]()
        for index, state in self._streams.items():
            previous, end_time, start_times = state.previous, state.end_time, list[Fraction]()
            for timing in (t for t in timings if t.stream_index == index):
                is_discontinuous, previous = self._is_discontinuous(previous, timing), timing
                if is_discontinuous and start_times:
                    break
                if is_discontinuous or start_times:
                    start_times.append(timing.pts)
                else:
                    time = timing.pts + state.offset + state.alignment
                    end_time = max(end_time, time + timing.duration)
            if start_times:
                offsets = video_offsets if previous.stream_type == "video" else audio_offsets
                offsets.append(end_time - min(start_times))
        offset = max(video_offsets or audio_offsets)
        return max([offset, *(o for o in audio_offsets if o > offset + MAX_AUDIO_OVERLAP_SECONDS)])
