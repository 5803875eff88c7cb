import threading
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from support import make_quadrants, write_video

from rmvit.core.errors import InputError, StreamError
from rmvit.core.frame import RGB
from rmvit.media import live_source
from rmvit.media.live_source import LiveSource, SourceClock
from rmvit.media.stream_url import StreamUrl


def test_stream_without_video_reports_the_missing_keyframe(monkeypatch):
    monkeypatch.setattr(StreamUrl, "open_container", lambda *_, **__: av.open("sine", "r", "lavfi"))
    frames = LiveSource("rtmp://127.0.0.1/live/key").read_frames(RGB, threading.Event(), None)
    with pytest.raises(
        StreamError, match=r"^rtmp://127.0.0.1/\.\.\.: no video keyframe within 5 s"
    ):
        next(frames)


@pytest.fixture
def read_file(monkeypatch):
    """Return a function that plays a file on a simulated clock, and returns frames and audio."""
    clock = SimpleNamespace(now=1000.0)

    def advance_clock(seconds):
        clock.now += max(0, seconds)

    def read_frames_and_audio(path, fps=None):
        source, audio_frames = LiveSource(str(path), frame_rate=fps), []
        stop_event = SimpleNamespace(wait=advance_clock, is_set=lambda: False)
        return list(source.read_frames(RGB, stop_event, audio_frames.append)), audio_frames

    monkeypatch.setattr(live_source, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return read_frames_and_audio


@pytest.mark.parametrize(
    ("interval_ms", "fps", "expected_rate"),
    [(40, None, 25), (40, 10, 10), (40, 24, 24), (40, 60, 60), (10, None, 60)],
)
def test_file_is_converted_to_the_frame_rate(read_file, interval_ms, fps, expected_rate):
    times = list(range(0, 2001, interval_ms))
    write_video("in.mp4", [make_quadrants()] * (len(times) - 1), times=times)
    frames, _ = read_file("in.mp4", fps)
    output_times = [
        float(captured.frame.time) + index / expected_rate
        for captured in frames
        for index in range(captured.send_count)
    ]
    assert len(output_times) == pytest.approx(2 * expected_rate, abs=1)
    assert np.diff(output_times) == pytest.approx(1 / expected_rate)


@pytest.mark.parametrize("origins", [(1, 600), (600, 1), (1, 1)])
def test_transport_stream_plays_through_a_timestamp_discontinuity(read_file, origins):
    frames = [make_quadrants()] * 25
    parts = [
        write_video(
            "part.ts", frames, codec="mpeg2video", origin=o, audio_codecs=["aac"]
        ).read_bytes()
        for o in origins
    ]
    Path("in.ts").write_bytes(b"".join(parts))
    frames, audio_frames = read_file("in.ts")
    times = [float(captured.frame.time) for captured in frames]
    assert np.diff(times) == pytest.approx([0.04] * 49, abs=0.001)
    assert max(time for _, time in audio_frames) < times[-1] + 0.2


def test_truncated_file_is_an_error(read_file):
    frames = list(np.random.default_rng(0).integers(0, 256, (20, 48, 64, 3), np.uint8))
    data = write_video("in.mkv", frames).read_bytes()
    Path("in.mkv").write_bytes(data[: len(data) // 2])
    with pytest.raises(InputError, match=r"in\.mkv is truncated.* at 0\.\d+ s"):
        read_file("in.mkv")


def test_stream_frame_from_before_a_clock_reset_has_no_local_time():
    clock = SourceClock(is_file=False)
    clock.record_packet(600)
    clock.record_packet(0)
    assert clock.to_local_time(600) is None
    assert clock.to_local_time(0.5) - clock.to_local_time(0) == pytest.approx(0.5)
