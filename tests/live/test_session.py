import itertools
import logging
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from support import (
    assert_quadrant_colors,
    build_command,
    find_free_port,
    force_alpha,
    force_opaque_alpha,
    force_transparent_alpha,
    make_quadrants,
    measure_audio_onset,
    read_video,
    run_cli,
    wait_until,
    write_video,
)

from rmvit.core.errors import OptionError, OutputError, StreamError
from rmvit.core.geometry import Size
from rmvit.core.options import CompositingOptions, MattingOptions
from rmvit.live import output_stage
from rmvit.live.session import LiveOptions, LiveSession
from rmvit.matting.streaming import StreamingEstimator
from rmvit.media import devices

STREAM_KEY = "s3cr3t-key"
RTMP_MODULE = Path("/usr/lib/nginx/modules/ngx_rtmp_module.so")
NGINX = shutil.which("nginx", path="/usr/sbin")


@pytest.fixture(autouse=True)
def capture_info_logs(caplog):
    caplog.set_level(logging.INFO, "rmvit")


@contextmanager
def run_session(source, sink, live_options=None, **compositing_options):
    session = LiveSession(
        LiveOptions(str(source), sink, **live_options or {}),
        MattingOptions(),
        CompositingOptions(**compositing_options),
    )
    with ThreadPoolExecutor() as pool:
        future = pool.submit(session.run)

        def wait_for_condition(condition):
            """Also returns, or raises the session's error, if the session ends."""
            wait_until(lambda: condition() or (future.done() and (future.result() or True)))

        def wait_for_frames(count=5):
            expected_count = session.get_status().frame_count + count
            wait_for_condition(lambda: session.get_status().frame_count >= expected_count)

        try:
            yield SimpleNamespace(
                wait_until=wait_for_condition, wait_for_frames=wait_for_frames, future=future
            )
        finally:
            session.stop()
        future.result()


@pytest.mark.parametrize("sink", ["out.mkv", "out.mp4"])
def test_recording_keeps_audio_in_sync(sink):
    frames = [np.full((48, 64, 3), 5 * index, np.uint8) for index in range(50)]
    write_video("in.mp4", frames, audio_codecs=["aac"], audio_start_seconds=1.6)
    with run_session("in.mp4", sink, **force_opaque_alpha()) as session:
        session.future.result()
    video = read_video(sink)
    indices = [round(frame.mean() / 5) for frame in video.frames]
    assert indices == sorted(indices) and indices[-1] == 49
    # Frames repeat during a stall, so use the first occurrence of the last frame.
    last_frame_seconds = (video.times[indices.index(49)] - video.times[0]) / 1000
    assert last_frame_seconds - measure_audio_onset(sink) == pytest.approx(
        49 * 0.04 - 1.6, abs=0.05
    )
    with pytest.raises(OutputError, match="exists"), run_session("in.mp4", sink):
        pass


@pytest.mark.parametrize("sink", ["out.mkv", "out.mp4"])
def test_recording_is_readable_after_sigkill(sink):
    def count_readable_frames():
        count = 0
        with suppress(av.FFmpegError, IndexError), av.open(sink) as container:
            for _ in container.decode(video=0):
                count += 1
        return count

    with subprocess.Popen(build_command("live", write_video("in.mp4"), sink, "--loop")) as process:
        try:
            previous_count = wait_until(count_readable_frames)
        finally:
            process.kill()
    assert count_readable_frames() >= previous_count > 0


@pytest.mark.parametrize("fps", [2, 10, 50])
def test_fps_sets_the_frame_rate_of_a_recording(fps, monkeypatch):
    monkeypatch.setattr(output_stage, "FRAME_TIMEOUT_SECONDS", 120)  # no repeats on a slow machine
    write_video("in.mp4", [make_quadrants()] * 50)
    with run_session("in.mp4", "out.mkv", {"fps": fps}) as session:
        session.future.result()
    with av.open("out.mkv") as container:
        assert container.streams.video[0].average_rate == fps
    times = read_video("out.mkv").times
    assert len(times) <= 2 * fps + 1
    assert min(np.diff(times)) == pytest.approx(1000 / fps, abs=1)


def test_audio_after_the_last_frame_is_recorded():
    write_video("in.mp4", [make_quadrants()] * 45, audio_codecs=["aac"], audio_start_seconds=1.6)
    with run_session("in.mp4", "out.mkv", {"fps": 1}) as session:
        session.future.result()
    assert measure_audio_onset("out.mkv") > 0


@pytest.mark.parametrize("fps", [0.5, 61, float("nan")])
def test_fps_out_of_range_is_rejected(fps):
    with (
        pytest.raises(OptionError, match="fps must be from 1 to 60"),
        run_session(write_video("in.mp4"), "out.mkv", {"fps": fps}),
    ):
        pass


def test_small_downsample_is_not_raised():
    source = write_video("in.mp4", [make_quadrants(720, 1280)] * 3)
    process = run_cli("live", source, "out.mkv", "--downsample", 0.1)
    assert process.stderr.splitlines()[-1].startswith("k 0.10,")


def test_single_frame_file_is_recorded():
    write_video("in.mp4", [make_quadrants()])
    with run_session("in.mp4", "out.mkv", **force_opaque_alpha()) as session:
        session.future.result()
    assert_quadrant_colors(read_video("out.mkv").frames[0], tolerance=12)


@pytest.fixture
def virtual_camera(monkeypatch):
    sent_frames = []

    @contextmanager
    def open_camera(width, height, fps):
        yield SimpleNamespace(send=sent_frames.append)

    monkeypatch.setitem(sys.modules, "pyvirtualcam", SimpleNamespace(Camera=open_camera))
    return sent_frames


def test_matting_failure_repeats_last_frame_and_never_shows_background(
    virtual_camera, monkeypatch, caplog
):
    estimate_matte, should_fail = StreamingEstimator.estimate_matte, threading.Event()

    def estimate_or_fail(self, frame):
        if should_fail.is_set():
            raise MemoryError
        return estimate_matte(self, frame)

    monkeypatch.setattr(StreamingEstimator, "estimate_matte", estimate_or_fail)
    with run_session(
        write_video("in.mp4"), "virtual-camera", {"loop": True}, **force_transparent_alpha()
    ) as session:
        session.wait_for_frames()
        should_fail.set()
        session.wait_until(lambda: "matting failed (MemoryError)" in caplog.text)
        previous_count = len(virtual_camera)
        session.wait_until(lambda: len(virtual_camera) > previous_count + 5)
        should_fail.clear()
        session.wait_for_frames()
    assert np.array_equal(np.unique(np.reshape(virtual_camera, (-1, 3)), axis=0), [(0, 255, 0)])


@pytest.mark.parametrize(
    "message",
    [  # pyvirtualcam joins its back ends' errors with newlines
        "'v4l2loopback' backend: No v4l2 loopback device found at /dev/video[0-99].",
        "'v4l2loopback' backend: Could not access /dev/video0 due to missing permissions. "
        "Did you add your user to the 'video' group?",
        "'obs' backend: virtual camera output could not be started\n"
        "'unitycapture' backend: No camera registered.",
    ],
)
def test_virtual_camera_error_gives_the_cause_and_instructions(monkeypatch, message):
    def open_camera(*_):
        raise RuntimeError(message)

    monkeypatch.setitem(sys.modules, "pyvirtualcam", SimpleNamespace(Camera=open_camera))
    with (
        pytest.raises(StreamError, match=r"no virtual camera is available: .* install") as error,
        run_session(write_video("in.mp4"), "virtual-camera") as session,
    ):
        session.future.result()
    assert message.replace("\n", " ") in str(error.value)


def test_records_camera_and_microphone(monkeypatch, caplog):
    """FFmpeg's lavfi test sources replace the device drivers."""
    signals = {"video": "color=red:s=64x48:r=15,realtime", "audio": "sine,arealtime"}
    monkeypatch.setattr(devices, "DRIVERS", dict.fromkeys(signals, ("lavfi", "{}")))
    monkeypatch.setattr(
        devices,
        "list_devices",
        lambda kind: [devices.Device("none", "Other"), devices.Device(signals[kind], "USB thing")],
    )
    live_options = {"microphone": "1", "size": Size(96, 128)}
    with (
        # Unlike a camera's driver, lavfi has no video_size option.
        pytest.warns(av.error.UnusedOptionWarning, match="'video_size': '128x96'"),
        run_session(
            "camera:usb", "out.mkv", live_options, **force_opaque_alpha(96, 128)
        ) as session,
    ):
        session.wait_for_frames(15)
    assert "source: USB thing, 128x96 at 15 FPS" in caplog.messages
    assert_quadrant_colors(read_video("out.mkv").frames[-1], [(255, 0, 0)] * 4)
    assert measure_audio_onset("out.mkv") < 1


@pytest.mark.parametrize(
    "url_template",
    [
        "rtmp://127.0.0.1:{}/live/",
        "rtmp://me:" + STREAM_KEY + "@127.0.0.1:{}/?",
        "rmtp://{}/",
        "rtmp:/{}/",
    ],
)
def test_errors_omit_stream_key(url_template):
    process = run_cli(
        "live", write_video("in.mp4"), url_template.format(find_free_port()) + STREAM_KEY
    )
    assert (
        process.returncode == 1
        and "Traceback" not in process.stderr
        and STREAM_KEY not in process.stderr
    )
    assert process.stderr.splitlines()[-1].startswith("rmvit: ")


class RtmpServer:
    def __init__(self):
        self.port = find_free_port()
        Path("nginx.conf").write_text(f"""
            load_module {RTMP_MODULE}; daemon off; master_process off; pid nginx.pid; events {{}}
            rtmp {{ access_log off; server {{
                listen 127.0.0.1:{self.port}; application live {{ live on; }} }} }}""")

    def get_url(self, name):
        return f"rtmp://127.0.0.1:{self.port}/live/{name}"

    def start(self):
        self.process = subprocess.Popen([NGINX, "-p", Path.cwd(), "-c", "nginx.conf", "-e", "log"])

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        wait_until(is_listening)

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def server():
    if not (NGINX and RTMP_MODULE.exists()):
        pytest.skip("needs Debian's nginx and libnginx-mod-rtmp")
    server = RtmpServer()
    server.start()
    yield server
    server.stop()


def assert_stream_content(url):
    """Assert that the left half is foreground, the right half is green, and audio is present."""
    with av.open(url, timeout=60, options={"analyzeduration": "5000000"}) as stream:
        frames = list(itertools.islice(stream.decode(), 200))
    video_frame = [frame for frame in frames if isinstance(frame, av.VideoFrame)][-1]
    assert_quadrant_colors(
        video_frame.to_ndarray(format="rgb24"),
        [(200, 40, 40), (0, 255, 0), (30, 60, 190), (0, 255, 0)],
        12,
    )
    assert max(abs(f.to_ndarray()).max() for f in frames if isinstance(f, av.AudioFrame)) > 0.1


def force_left_half_opaque():
    return force_alpha(np.tile(np.repeat([255, 0], 32), (48, 1))) | {"despill": "off"}


def test_rtmp_in_and_out_with_reconnection(server, caplog):
    def count_messages(prefix):
        return sum(message.startswith(prefix) for message in caplog.messages)

    def count_threads(prefix):
        return len({r.thread for r in caplog.records if r.getMessage().startswith(prefix)})

    source, live_options = (
        write_video("in.mp4", audio_codecs=["aac"]),
        {"loop": True, "kilobits": 500},
    )
    with run_session(
        source, server.get_url(STREAM_KEY), live_options, **force_opaque_alpha()
    ) as first:
        first.wait_for_frames()
        with run_session(
            server.get_url(STREAM_KEY),
            server.get_url("second"),
            {"kilobits": 500},
            **force_left_half_opaque(),
        ) as second:
            second.wait_for_frames()
            assert_stream_content(server.get_url("second"))
            server.stop()
            # Both sessions log here: one RTMP source and two RTMP sinks must reconnect.
            second.wait_until(
                lambda: count_threads("source failed") == 1 and count_threads("sink failed") == 2
            )
            server.start()
            second.wait_until(
                lambda: (count_messages("source: rtmp"), count_messages("sink: rtmp")) == (2, 4)
            )
            assert_stream_content(server.get_url("second"))
    assert STREAM_KEY not in caplog.text


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")
def test_srt_in_and_out():
    url = f"srt://127.0.0.1:{find_free_port(socket.SOCK_DGRAM)}"
    source = write_video("in.mp4", audio_codecs=["aac"])
    with run_session(
        source, f"{url}?mode=listener", {"loop": True, "kilobits": 500}, **force_opaque_alpha()
    ) as first:
        first.wait_for_frames(1)
        with run_session(url, "out.mkv", {"kilobits": 500}, **force_left_half_opaque()) as second:
            second.wait_for_frames(20)
    assert_stream_content("out.mkv")
