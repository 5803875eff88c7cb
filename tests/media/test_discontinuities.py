from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import convert_and_read, make_quadrants, write_video

from rmvit.media.discontinuities import DiscontinuityRemover, PacketTiming

FRAME, AUDIO_PACKET = Fraction(1, 25), Fraction(1024, 48000)


def create_segment(start, frame_count, audio_delay=0, audio_count=None):
    """Return packets in file order. Audio has one priming packet, and is padded at the end."""
    audio_count = frame_count * FRAME // AUDIO_PACKET + 2 if audio_count is None else audio_count
    video_times = [start + n * FRAME for n in range(frame_count)]
    audio_times = [start + (n - 1) * AUDIO_PACKET for n in range(audio_count)]
    packets = [PacketTiming(0, "video", t, t, FRAME, t == start) for t in video_times]
    packets += [PacketTiming(1, "audio", t, t, AUDIO_PACKET) for t in audio_times]
    return sorted(packets, key=lambda packet: packet.dts + audio_delay * packet.stream_index)


def compute_offsets(segments, has_audio=True):
    """Return the segment index, timing and offset of each video and of each audio packet."""
    packets = [((n, packet), packet) for n, segment in enumerate(segments) for packet in segment]
    results = list(DiscontinuityRemover(has_audio).compute_offsets(packets))
    return [[(n, p, o) for (n, p), o in results if p.stream_index == index] for index in (0, 1)]


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 5, 600, 90_000]), st.integers(5, 40), st.integers(-7, 7)),
        min_size=1,
        max_size=8,
    )
)
def test_segments_are_continuous_and_audio_does_not_drift(parameters):
    segments = [create_segment(start, count, Fraction(d, 10)) for start, count, d in parameters]
    video, audio = compute_offsets(segments)
    assert [b - a for a, b in pairwise(p.pts + o for _, p, o in video)] == [FRAME] * (
        len(video) - 1
    )
    assert {b - a for a, b in pairwise(p.pts + o for _, p, o in audio)} == {AUDIO_PACKET}
    video_offsets = {n: offset for n, _, offset in video}
    assert all(abs(offset - video_offsets[n]) <= AUDIO_PACKET / 2 for n, _, offset in audio)
    assert len(video) + len(audio) >= sum(map(len, segments)) - 3 * (len(segments) - 1)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(-500, 500), st.booleans())))
def test_arbitrary_timestamps_keep_every_video_packet_in_order(values):
    packets = [
        PacketTiming(index, ("video", "audio")[index], n * FRAME, n * FRAME, FRAME, is_keyframe)
        for index, n, is_keyframe in values
    ]
    video, _ = compute_offsets([packets])
    assert [packet for _, packet, _ in video] == [p for p in packets if p.stream_index == 0]


def test_audio_longer_than_video_is_not_dropped():
    segment = create_segment(0, 10, audio_count=50)
    video, audio = compute_offsets([segment, segment])
    assert len(audio) == 100 and video[-1][2] == audio[-1][2] == 50 * AUDIO_PACKET


def test_video_gap_during_continuous_audio_is_preserved():
    segment = [p for p in create_segment(0, 400) if p.stream_index or not 0 < p.pts < 15]
    video, audio = compute_offsets([segment])
    assert {offset for _, _, offset in video + audio} == {0}


@pytest.mark.parametrize(("start", "expected"), [(5, 0), (600, 10 * FRAME - 600)])
def test_video_without_audio_keeps_only_short_gaps(start, expected):
    segments = [create_segment(time, 10, audio_count=0) for time in (0, start)]
    assert compute_offsets(segments, has_audio=False)[0][-1][2] == expected


@pytest.mark.parametrize("origins", [(0, 600), (600, 0), (1, 6, 1), (1,) * 8])
@pytest.mark.parametrize("output", ["out.mp4", "out.webm"])
def test_concatenated_transport_streams_play_continuously(origins, output):
    options = {"frames": [make_quadrants()] * 20, "audio_codecs": ["aac"]}
    parts = [write_video("part.ts", origin=origin, **options).read_bytes() for origin in origins]
    Path("in.ts").write_bytes(b"".join(parts))
    video = convert_and_read("in.ts", output)
    assert np.diff(video.times).tolist() == [40] * (20 * len(origins) - 1)
    with av.open(output) as container:
        audio_seconds = sum(frame.samples / frame.rate for frame in container.decode(audio=0))
    assert [video.seconds, audio_seconds] == pytest.approx([0.8 * len(origins)] * 2, abs=0.09)


@pytest.mark.parametrize(("name", "muxer_options"), [("in.ts", {}), ("in.mkv", {"live": "1"})])
def test_short_concatenated_videos_play_continuously(name, muxer_options):
    Path(name).write_bytes(write_video(name, muxer_options=muxer_options).read_bytes() * 3)
    assert convert_and_read(name).times == list(range(0, 1200, 40))
