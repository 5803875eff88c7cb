"""Runs the live source against fakes of FFmpeg's libavdevice drivers, modeled on their source."""

import errno
import fcntl
import struct
import threading
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import av.logging
import pytest
from av.device import DeviceInfo
from typer.testing import CliRunner

from rmvit.cli import app
from rmvit.core.errors import StreamError
from rmvit.core.frame import RGB
from rmvit.core.geometry import Size
from rmvit.media import devices
from rmvit.media.live_source import LiveSource

open_container = av.open


def capture_frame(source):
    with closing(source.read_frames(RGB, threading.Event(), None)) as frames:
        return next(frames).frame


def open_test_pattern(size, frame_rate):
    return open_container(f"color=red:s={size}:r={frame_rate}", "r", "lavfi")


def run_list_command():
    return CliRunner().invoke(app, ["live", "--list"]).stdout.splitlines()


class FakeAvfoundation:
    """avfoundation.m: screens follow the cameras' indices, and streams declare no frame rate."""

    def __init__(self):
        self.cameras = {}  # description: [(size, maximum frame rate)]
        self.opened = []  # (description, size, frame rate)

    def enumerate_devices(self, driver):
        descriptions = [*self.cameras, "Capture screen 0", "Capture screen 1"]
        video = [DeviceInfo(str(i), text, False, ["video"]) for i, text in enumerate(descriptions)]
        return [*video, DeviceInfo("0", "MacBook Pro Microphone", False, ["audio"])]

    def open_device(self, url, mode, driver, container_options):
        description = self.enumerate_devices(driver)[int(url.split(":")[0])].description
        size = container_options.get("video_size")
        rate = float(Fraction(container_options.get("framerate", "30000/1001")))
        modes = self.cameras.get(description, [(size, rate)])  # a screen accepts any mode
        for mode_size, max_rate in reversed(modes):
            if size in (None, mode_size) and abs(rate - max_rate) < 0.01:
                self.opened.append((description, mode_size, max_rate))
                return open_test_pattern(mode_size, 10**6)  # FFmpeg's guess is 1 / time base
        av.logging.log(av.logging.ERROR, driver, "Supported modes:\n")
        for mode_size, max_rate in modes:
            av.logging.log(av.logging.ERROR, driver, f"  {mode_size}@[{1:f} {max_rate:f}]fps\n")
        raise av.FFmpegError(errno.EIO, "Input/output error")


@pytest.fixture
def avfoundation(monkeypatch):
    driver = FakeAvfoundation()
    monkeypatch.setattr(devices, "DRIVERS", devices.DRIVERS_BY_PLATFORM["darwin"])
    monkeypatch.setattr(av, "enumerate_input_devices", driver.enumerate_devices)
    monkeypatch.setattr(av, "open", driver.open_device)
    return driver


@pytest.mark.parametrize("name", ["camera", "camera:0", "camera:1", "camera:screen"])
def test_macos_screen_is_not_a_camera(avfoundation, name):
    with pytest.raises(StreamError, match="found no camera"):
        LiveSource(name)
    assert run_list_command() == ["--microphone 0  MacBook Pro Microphone"]


def test_macos_reconnection_never_opens_the_device_that_took_the_index(avfoundation):
    modes = [("64x48", 30)]
    avfoundation.cameras = {"USB": modes}
    source = LiveSource("camera")
    capture_frame(source)
    for avfoundation.cameras in ({}, {"FaceTime": modes}):
        with pytest.raises(StreamError, match="USB is disconnected"):
            capture_frame(source)
    avfoundation.cameras = {"FaceTime": modes, "USB": modes}
    capture_frame(source)
    assert avfoundation.opened == [("USB", "64x48", 30)] * 2


@pytest.mark.parametrize(
    ("modes", "size", "fps", "expected_mode"),
    [
        ([("1280x720", 30.00003), ("1920x1080", 30.00003)], None, None, ("1280x720", 30.00003)),
        ([("1280x720", 60), ("1280x720", 29.97003)], None, None, ("1280x720", 29.97003)),
        ([("1280x720", 25), ("640x480", 30)], None, None, ("1280x720", 25)),
        ([("1920x1080", 30), ("1080x1920", 30)], None, None, ("1920x1080", 30)),
        ([("1920x1080", 60)], None, None, ("1920x1080", 60)),
        ([("64x48", 60), ("64x48", 30), ("64x48", 20)], None, 24, ("64x48", 30)),
        ([("64x48", 30), ("1280x720", 30)], Size(60, 80), 10, ("64x48", 30)),
    ],
)
def test_macos_camera_opens_in_the_nearest_mode(
    avfoundation, caplog, modes, size, fps, expected_mode
):
    avfoundation.cameras = {"FaceTime": modes}
    source = LiveSource("camera", size, fps)
    frame = capture_frame(source)
    assert avfoundation.opened == [("FaceTime", *expected_mode)]
    assert (source.input_rate, source.frame_rate) == (expected_mode[1], fps or expected_mode[1])
    assert str(frame.size) == str(size or expected_mode[0])
    assert av.logging.get_level() is None and not caplog.records


@pytest.fixture
def linux(monkeypatch):
    """v4l2.c lists each node of a capture device; alsa.c keeps a description's last line."""
    video_capture, metadata_capture, streaming = 0x1, 0x00800000, 0x04000000
    nodes = {
        "video10": ("Loopback", video_capture),
        "video3": ("C920", metadata_capture),
        "video2": ("C920", video_capture),
        "video1": ("Integrated", metadata_capture),
        "video0": ("Integrated", video_capture),
    }
    hints = {
        "null": "Discard all samples (playback) or generate zero samples (capture)",
        "hw:CARD=PCH,DEV=0": "HDA Intel PCH, ALC257 Analog\nDirect hardware device",
        "hw:CARD=Microphone,DEV=0": "Yeti Stereo Microphone, USB Audio\nDirect hardware device",
        "default": "Default ALSA Output",
    }
    Path("cards").write_text(
        " 0 [PCH            ]: HDA-Intel - HDA Intel PCH\n"
        "                      HDA Intel PCH at 0xea238000 irq 151\n"
        " 1 [Microphone     ]: USB-Audio - Yeti Stereo Microphone\n"
        "                      Blue Microphones Yeti Stereo Microphone at usb-0000:00:14.0-2\n"
    )
    opened = []
    for name in nodes:
        Path(name).touch()

    def enumerate_devices(driver):
        if driver == "v4l2":
            return [DeviceInfo(name, card, False, []) for name, (card, _) in nodes.items()]
        return [DeviceInfo(name, text.split("\n")[-1], False, []) for name, text in hints.items()]

    def query_capability(node, request, buffer):
        assert request == 2 << 30 | len(buffer) << 16 | ord("V") << 8  # _IOR('V', 0, buffer)
        card, node_capabilities = nodes[node.name]
        capabilities = 0x80000000 | streaming | video_capture | metadata_capture
        fields = b"uvcvideo", card.encode(), b"usb", 0, capabilities, streaming | node_capabilities
        return struct.pack("16s32s32sIII12x", *fields)

    def open_device(url, mode, driver, container_options):
        opened.append(url)
        return open_test_pattern("64x48", 15)

    monkeypatch.setattr(devices, "DRIVERS", devices.DRIVERS_BY_PLATFORM["linux"])
    monkeypatch.setattr(devices, "ALSA_CARDS_PATH", Path("cards"))
    monkeypatch.setattr(av, "enumerate_input_devices", enumerate_devices)
    monkeypatch.setattr(av, "open", open_device)
    monkeypatch.setattr(fcntl, "ioctl", query_capability)
    return SimpleNamespace(hints=hints, opened=opened)


def test_linux_list_omits_metadata_nodes_and_names_sound_cards(linux):
    assert run_list_command() == [
        "camera:0  Integrated",
        "camera:1  C920",
        "camera:2  Loopback",
        "--microphone 0  Default ALSA Output",
        "--microphone 1  Yeti Stereo Microphone, Direct hardware device",
        "--microphone 2  HDA Intel PCH, Direct hardware device",
    ]


@pytest.mark.parametrize("name", ["camera:1", "camera:c920", "camera:video2"])
def test_linux_second_camera_is_a_capture_node(linux, name):
    source = LiveSource(name)
    capture_frame(source)
    assert (linux.opened, source.frame_rate) == (["video2"], 15)


def test_alsa_microphone_is_found_by_card_name(linux):
    assert devices.find_device("audio", "yeti").name == "hw:CARD=Microphone,DEV=0"


def test_alsa_null_device_is_not_a_microphone(linux):
    for name in set(linux.hints) - {"null"}:
        del linux.hints[name]
    with pytest.raises(StreamError, match="found no microphone '0'"):
        LiveSource("microphone:0")
