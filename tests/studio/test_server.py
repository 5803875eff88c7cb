import io
import json
import mimetypes
import re
import signal
import threading
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from PIL import Image
from studio.studio_helpers import (
    SETTINGS,
    connect_client,
    open_websocket,
    pause_conversions,
    run_studio_process,
    run_studio_thread,
    send_request,
    write_ramp_video,
)
from support import make_quadrants, read_video, save_image, wait_until, write_video
from websockets.exceptions import InvalidStatus

from rmvit.benchmark.input_clips import SAMPLE_VIDEO_PATH
from rmvit.studio import server, workspace
from rmvit.studio.preview import PreviewRenderer


@pytest.fixture
def studio():
    with run_studio_thread() as studio:
        yield studio


@pytest.fixture
def client(studio):
    with connect_client(studio) as client:
        yield client


def decode_preview_image(preview):
    assert isinstance(preview, bytes), preview
    return np.asarray(Image.open(io.BytesIO(preview[4 : 4 + int.from_bytes(preview[:4])])), int)


def test_other_hosts_and_origins_are_rejected(studio):
    assert send_request(studio, "GET", "/").status == 200
    assert send_request(studio, "GET", "/", Host="rebound.example").status == 403
    path = "/sessions/x/input"
    assert send_request(studio, "PUT", path, b"", Origin="http://other.example").status == 403
    assert send_request(studio, "PUT", path, b"").status == 403
    for path in ("/session", "/overlay"):
        with pytest.raises(InvalidStatus, match="403"):
            open_websocket(studio, path, "http://127.0.0.1:1")


@pytest.mark.parametrize(
    ("path", "expected_type"),
    [
        ("/studio.js", "text/javascript"),
        ("/studio.css", "text/css"),
        ("/icon.svg", "image/svg+xml"),
        ("/", "text/html"),
        ("/overlay", "text/html"),
    ],
)
def test_media_types_override_the_system_registry(path, expected_type):
    for extension in (".js", ".css", ".svg", ".html"):
        mimetypes.add_type("text/plain", extension)  # as `read_windows_registry` does
    with run_studio_thread() as studio:
        assert send_request(studio, "GET", path).headers.get_content_type() == expected_type


def test_uploads_are_limited_validated_and_removable(studio, client):
    path, length = f"/sessions/{client.key}/input", str(client.hello["limit"] + 1)
    assert send_request(studio, "PUT", path, Content_Length=length, Origin=studio.url).status == 413
    (junk_path := Path("junk")).write_bytes(b"junk")
    error = client.upload_file("input", junk_path, "../../a.mp4")["error"]
    assert error.startswith("../../a.mp4 is damaged") and not studio.list_files()
    for _ in range(2):
        assert client.upload_file("input", SAMPLE_VIDEO_PATH)["seconds"] == 2
        assert len(studio.list_files()) == 1
    client.send_message(type="remove")
    wait_until(lambda: not studio.list_files())


def test_idle_workspace_expires_but_connected_one_does_not(monkeypatch):
    monkeypatch.setattr(workspace, "IDLE_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(server, "EXPIRY_INTERVAL_SECONDS", 0)
    with run_studio_thread() as studio, connect_client(studio) as connected_client:
        connected_client.upload_file("input", write_video("a.mp4"))
        expected_files = studio.list_files()
        with connect_client(studio) as client:
            client.upload_file("input", Path("a.mp4"))
        wait_until(lambda: studio.list_files() == expected_files)
        with connect_client(studio, f"key={client.key}") as new_client:
            assert new_client.key != client.key and "input" not in new_client.state


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_during_conversion_deletes_all_files(signal_number):
    with run_studio_process() as studio, connect_client(studio) as client:
        client.upload_file("input", write_ramp_video("long.mp4", 3000))
        client.send_message(type="convert", format="mp4")
        client.wait_for_state(lambda state: state["progress"])
        studio.process.send_signal(signal_number)
        assert studio.process.communicate()[1] == ""
        assert not studio.list_files() and not list(Path("temporary").glob("*rmvit*"))


def test_restart_deletes_only_the_uploads_of_a_killed_studio():
    with run_studio_process() as studio, connect_client(studio) as client:
        client.upload_file("input", write_video("a.mp4"))
        with run_studio_process():
            assert len(studio.list_files()) == 1
        studio.process.kill()
    assert len(studio.list_files()) == 1
    with run_studio_process():
        assert not studio.list_files()


def test_conversion_outlives_its_connection_and_replaced_files(studio, monkeypatch):
    resume_event = pause_conversions(monkeypatch)
    with connect_client(studio) as client:
        client.upload_file("input", write_ramp_video("first.mp4", 3))
        client.upload_file("background", save_image("a.png", make_quadrants()))
        client.send_message(**SETTINGS | {"background": "file"})
        client.send_message(type="convert", format="mp4")
        client.wait_for_state(lambda state: state["progress"] is not None)
        client.upload_file("input", write_ramp_video("second.mp4", 5))
        client.upload_file("background", save_image("b.png", ~make_quadrants()))
    resume_event.set()
    with connect_client(studio, f"key={client.key}") as client:
        state = client.wait_for_state(lambda state: state["progress"] is None)
        assert state["result"] == {"name": "first-cut.mp4", "format": "mp4", "is_stale": True}
        assert state["input"]["name"] == "second.mp4" and "queued" not in state
        Path("out.mp4").write_bytes(client.download_result().body)
    assert len(read_video("out.mp4").frames) == 3 and len(studio.list_files()) == 3


def test_settings_and_conversion_do_not_wait_for_a_preview(studio, client, monkeypatch):
    resume_event = threading.Event()
    monkeypatch.setattr(
        PreviewRenderer, "render_file_frame", lambda *_: wait_until(resume_event.is_set) and b"done"
    )
    client.upload_file("input", write_video("a.mp4"))
    client.send_message(type="preview", seconds=0)
    client.send_message(**SETTINGS | {"choke": 3})
    client.send_message(type="convert", format="mp4")
    client.wait_for_state(lambda state: "result" in state)
    with connect_client(studio, f"key={client.key}") as reloaded_client:
        assert reloaded_client.hello["settings"]["choke"] == 3
    resume_event.set()
    assert client.receive_response() == b"done"


def test_recent_workspace_is_resumed_only_if_no_page_has_it(studio):
    with (
        connect_client(studio) as first,
        connect_client(studio, f"recent={first.key}") as second,
    ):
        assert second.key != first.key

    def is_resumed():
        with connect_client(studio, f"recent={first.key}") as client:
            return client.key == first.key

    wait_until(is_resumed)


@pytest.mark.parametrize("stem", ['a"; b=c', "a\r\nSet-Cookie: b=c", "50%d <b>é 日本"])
def test_download_name_is_escaped_in_its_header(client, stem):
    client.upload_file("input", save_image("a.png", make_quadrants()), f"{stem}.png")
    client.send_message(type="convert", format="png")
    client.wait_for_state(lambda state: "result" in state)
    headers = client.download_result().headers
    name = re.fullmatch(r"attachment; filename\*=utf-8''([\w%.-]+)", headers["Content-Disposition"])
    assert unquote(name[1]) == f"{stem}-cut.png" and "Set-Cookie" not in headers


@pytest.mark.parametrize("extension", ["png", "mp4"])
def test_camera_frame_follows_background_swap_without_settings(studio, client, extension):
    jpeg = save_image("frame.jpg", np.zeros((48, 64, 3), "u1")).read_bytes()
    client.send_message(**SETTINGS | {"background": "file", "choke": 100})
    for level in (50, 120, 200):
        image = np.full((48, 64, 3), level, "u1")
        path = save_image("a.png", image) if extension == "png" else write_video("a.mp4", [image])
        client.upload_file("background", path)
        client.websocket.send(jpeg)
        assert abs(decode_preview_image(client.receive_response()) - level).max() < 5
        assert len(studio.list_files()) == 1


def test_preview_matches_output_with_looping_video_background(client):
    client.upload_file("input", write_ramp_video("in.mp4", 45))
    client.upload_file("background", write_ramp_video("background.mkv", 17))
    client.send_message(**SETTINGS | {"background": "file", "choke": 100})
    client.send_message(type="convert", format="mp4")
    client.wait_for_state(lambda state: "result" in state)
    Path("out.mp4").write_bytes(client.download_result().body)
    frames = read_video("out.mp4").frames
    for index in (30, 0, 16, 17, 34, 44):
        client.send_message(type="preview", seconds=index / 25)
        level = decode_preview_image(client.receive_response()).mean()
        assert abs(level - frames[index].mean()) < 3 and abs(level - 8 * (index % 17)) < 3


@pytest.mark.parametrize(
    ("request_fields", "expected_message"),
    [
        (SETTINGS | {"background": str(SAMPLE_VIDEO_PATH)}, r"invalid request: .*\$\.background"),
        (SETTINGS | {"blur": 99}, "blur must be"),
        ({"type": "preview", "seconds": None}, r"invalid request: .*\$\.seconds"),
        ({"type": "preview", "seconds": -1}, r"invalid request: .*\$\.seconds"),
        ({"type": "preview", "seconds": 0}, "choose the input file first"),
        ({"type": "convert", "format": "mp4"}, "choose the background file first"),
        ({"type": "convert", "format": "../a"}, "cannot infer the output format"),
        ({"type": "unknown"}, r"invalid request: .*\$\.type"),
    ],
)
def test_invalid_request_returns_error(client, request_fields, expected_message):
    client.send_message(**SETTINGS | {"background": "file"})
    client.send_message(**request_fields)
    response = client.receive_response()
    assert (response["type"], response["request"]) == ("error", request_fields["type"])
    assert re.match(expected_message, response["message"])


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=9),
    lambda values: st.lists(values, max_size=2),
    max_leaves=3,
)
FIELD_VALUES = JSON_VALUES | st.sampled_from(["file", "transparent", "#102030", "matte", "png", 2])
VALID_REQUESTS = [
    SETTINGS | {"mode": "file", "color": "#000000", "format": "gif"},
    {"type": "preview", "seconds": 0},
    {"type": "convert", "format": "mp4"},
    {"type": "cancel"},
    {"type": "stop"},
]
JPEG_FILE = io.BytesIO()
Image.fromarray(make_quadrants(16, 16)).save(JPEG_FILE, "JPEG")


@st.composite
def generate_request(draw):
    """Return a valid request with up to two fields replaced."""
    request = draw(st.sampled_from(VALID_REQUESTS))
    fields = draw(st.dictionaries(st.sampled_from(list(request)), FIELD_VALUES, max_size=2))
    return json.dumps(request | fields)


@st.composite
def generate_jpeg(draw):
    """Return a JPEG with one byte replaced, and possibly truncated."""
    data = bytearray(JPEG_FILE.getvalue())
    data[draw(st.integers(0, len(data) - 1))] = draw(st.integers(0, 255))
    return bytes(data[: draw(st.none() | st.integers(0, len(data)))])


def test_fuzzed_messages_return_expected_errors_and_keep_the_session(client):
    client.upload_file("input", write_ramp_video("in.mp4", 2))

    @settings(max_examples=100, suppress_health_check=[HealthCheck.too_slow])
    @given(st.lists(generate_request() | generate_jpeg() | st.text() | st.binary(), max_size=4))
    @example(["", b"", '{"type": "stop", "a": ' + "[" * 200_000, '{"type": "\\ud800"}'])
    @example(['{"type": "preview", "seconds": 1e308}', '{"type": "preview", "seconds": 1e999}'])
    def check_messages(messages):
        for message in messages:
            client.websocket.send(message)
        client.send_message(type="preview", seconds=0, format="end marker")
        errors = []
        while not errors or "end marker" not in errors[-1]["message"]:
            errors += [r for r in [client.receive_response()] if isinstance(r, dict)]
        for text in (client.state["error"], *(error["message"] for error in errors)):
            assert not text.startswith("unexpected") and "uploads/" not in text

    check_messages()
    client.send_message(**SETTINGS)
    client.send_message(type="preview", seconds=0)
    assert decode_preview_image(client.receive_response()).shape == (48, 64, 3)


def test_each_connection_has_its_own_recurrent_state(studio, sample_frames):
    frames = [save_image("a.jpg", rgb).read_bytes() for rgb in sample_frames[:2]]

    def request_preview(client, frame):
        client.websocket.send(frame)
        return client.receive_response()

    with connect_client(studio) as first, connect_client(studio) as second:
        expected_previews = [request_preview(first, frame) for frame in frames]
        assert [request_preview(second, frame) for frame in frames] == expected_previews
        assert request_preview(first, frames[0]) != expected_previews[0]
