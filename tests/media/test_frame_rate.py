from fractions import Fraction
from itertools import accumulate, pairwise

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import make_quadrants

import rmvit
from rmvit.media.frame_rate import FrameGrid, measure_frame_rate, round_frame_rate

MILLISECOND, NTSC = Fraction(1, 1000), Fraction(30000, 1001)


def write_timed_video(path, rate, times, time_base, codec="libx264", **metadata):
    """Write frames at `times` seconds, with `rate` as the declared frame rate."""
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, rate, width=64, height=48, time_base=time_base)
        stream.metadata.update(metadata)
        for time in times:
            frame = av.VideoFrame.from_ndarray(make_quadrants())
            frame.time_base, frame.pts = time_base, round(time / time_base)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("rate", [Fraction(24), Fraction(30), NTSC, 2 * NTSC])
@pytest.mark.parametrize("output", ["out.mov", "out.mp4"])
def test_millisecond_timestamps_become_constant_frame_rate(rate, output):
    times = [index / rate for index in range(12)]
    rmvit.convert(write_timed_video("in.mkv", rate, times, MILLISECOND), output)
    with av.open(output) as container:
        packets = [packet for packet in container.demux(video=0) if packet.size]
        assert [packet.pts * packet.time_base for packet in packets] == times
        assert {packet.duration * packet.time_base for packet in packets} == {1 / rate}


def test_frame_rate_is_measured_if_header_declares_time_base():
    times = [(33 * n + n * n * 7 % 13) * MILLISECOND for n in range(25)]
    rmvit.convert(write_timed_video("in.webm", 1000, times, MILLISECOND, "libvpx"), "out.webm")
    with av.open("out.webm") as container:
        assert container.streams.video[0].average_rate == 30
        assert [frame.pts * frame.time_base for frame in container.decode(video=0)] == times


@pytest.mark.parametrize(
    ("timecode", "start", "expected"),
    [
        ("10:20:30;28", 0, "10:20:30;28"),
        ("10:20:30:29", 0, "10:20:30:29"),
        ("10:20:30:29", 0.68, "10:20:31:19"),
    ],
)
@pytest.mark.parametrize("output", ["out.mov", "out.mp4"])
def test_timecode_is_preserved_after_dropped_frame(timecode, start, expected, output):
    times = [index / NTSC for index in range(25) if index != 12]
    write_timed_video("in.mov", NTSC, times, Fraction(1, 30000), timecode=timecode)
    rmvit.convert("in.mov", output, start=start)
    with av.open(output) as container:
        assert container.streams.video[0].metadata["timecode"] == expected


def test_round_frame_rate_keeps_rate_that_time_base_represents():
    assert round_frame_rate(Fraction(2997, 100), Fraction(1, 2997)) == Fraction(2997, 100)
    assert round_frame_rate(Fraction(2997, 100), MILLISECOND) == NTSC


@given(st.sampled_from([24, 25, 30, 50, 60]), st.sets(st.integers(1, 58), max_size=12))
def test_measured_rate_ignores_dropped_frames(rate, dropped):
    times = [round(Fraction(n, rate), 3) for n in range(60) if n not in dropped]
    assert measure_frame_rate(times, [Fraction(1000)]) == rate


@given(
    st.sampled_from([MILLISECOND, Fraction(1, 90_000)]),
    st.lists(st.sampled_from([1, 2, 33, 34, 41, 42, 3753, 3754])),
    st.sampled_from([Fraction(30), NTSC, Fraction(24000, 1001)]),
)
def test_grid_keeps_order_and_moves_frames_by_about_a_millisecond(time_base, intervals, rate):
    grid, times = FrameGrid(rate, time_base), [n * time_base for n in accumulate(intervals)]
    aligned = [grid.align_frame(time, time_base)[0] for time in times]
    assert all(a < b for a, b in pairwise(round(time / grid.time_base) for time in aligned))
    assert all(abs(a - b) < 1.1 * MILLISECOND for a, b in zip(times, aligned, strict=True))
