"""Enumerates and opens cameras and microphones through FFmpeg's driver for each platform."""

import os
import platform
import re
import struct
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import av
import av.logging
from av.container import InputContainer

from rmvit.core.errors import StreamError
from rmvit.core.geometry import Size

type MediaType = Literal["video", "audio"]

DEVICE_TYPE_NAMES = {"video": "camera", "audio": "microphone"}

# For each platform and media type: FFmpeg's driver, and its template for a device name.
DRIVERS_BY_PLATFORM = {
    "win32": {"video": ("dshow", "video={}"), "audio": ("dshow", "audio={}")},
    "darwin": {"video": ("avfoundation", "{}:none"), "audio": ("avfoundation", "none:{}")},
    "linux": {"video": ("v4l2", "{}"), "audio": ("alsa", "{}")},
}
DRIVERS = DRIVERS_BY_PLATFORM.get(sys.platform, DRIVERS_BY_PLATFORM["linux"])

# Each driver's options for a microphone, in the order tried. ALSA defaults to stereo.
MICROPHONE_OPTIONS: dict[str, list[dict[str, str]]] = {
    "alsa": [{}, {"ch_layout": "mono"}],
    "dshow": [{"audio_buffer_size": "20"}, {"channels": "1"}],
}

ALSA_CARDS_PATH = Path("/proc/asound/cards")
# From linux/videodev2.h. The struct is v4l2_capability, with only `device_caps` unpacked.
VIDIOC_QUERYCAP, V4L2_CAPABILITY, V4L2_CAP_VIDEO_CAPTURE = 0x80685600, struct.Struct("88xI12x"), 1

# avfoundation reports devices and modes only through FFmpeg's log, whose level is process-wide.
_log_level_lock = threading.Lock()


class Device(NamedTuple):
    name: str  # the driver's identifier, which may be reassigned when a device is unplugged
    description: str


class CameraMode(NamedTuple):
    size: Size
    frame_rate: float


def _configure_alsa_paths() -> None:
    """Use the system's files: the ALSA in PyAV's wheel defaults to its build prefix, in /tmp."""
    plugins = [
        *Path("/usr").glob("lib*/alsa-lib"),
        *Path("/usr/lib").glob(f"{platform.machine()}*/alsa-lib"),
    ]
    os.environ.setdefault("ALSA_CONFIG_DIR", "/usr/share/alsa")
    os.environ.setdefault("ALSA_PLUGIN_DIR", str(plugins[-1]) if plugins else "/usr/lib/alsa-lib")


def _add_alsa_card_name(device: Device) -> Device:
    """FFmpeg keeps only the last line of ALSA's description, but the first names the card."""
    if not (match := re.search(r"CARD=([^,]+)", device.name)):
        return device
    cards = ALSA_CARDS_PATH.read_text(errors="replace") if ALSA_CARDS_PATH.exists() else ""
    card_name = dict(re.findall(r"\[(\S+) *\]: .*? - (.+)", cards)).get(match[1], match[1])
    if device.description.startswith(f"{card_name},"):
        return device
    return Device(device.name, f"{card_name}, {device.description}")


def _is_v4l2_capture_node(path: str) -> bool:
    """FFmpeg tests the capabilities of the whole device, so it also lists metadata nodes."""
    import fcntl

    with suppress(OSError), Path(path).open("rb", buffering=0) as node:
        capability = fcntl.ioctl(node, VIDIOC_QUERYCAP, bytes(V4L2_CAPABILITY.size))
        return bool(V4L2_CAPABILITY.unpack(capability)[0] & V4L2_CAP_VIDEO_CAPTURE)
    return False


def list_devices(media_type: MediaType) -> list[Device]:
    """Return the cameras or microphones, the default first. Screens are never included."""
    if (driver := DRIVERS[media_type][0]) == "alsa":
        _configure_alsa_paths()
    try:
        with _log_level_lock, av.logging.Capture(local=False):
            entries = av.enumerate_input_devices(driver)
    except (av.FFmpegError, ValueError):
        return []
    entries.sort(
        key=lambda entry: (
            not entry.is_default,
            entry.name != "default",
            re.sub(r"\d+", lambda number: number[0].zfill(4), entry.name),
        )
    )
    devices = [
        Device(entry.name, entry.description)
        for entry in entries
        if media_type in (entry.media_types or [media_type])
    ]
    match driver:
        case "avfoundation":
            return [d for d in devices if not re.match(r"Capture screen \d", d.description)]
        case "v4l2":
            return [device for device in devices if _is_v4l2_capture_node(device.name)]
        case "alsa":  # "null" generates silence
            return [_add_alsa_card_name(device) for device in devices if device.name != "null"]
    return devices


def find_device(media_type: MediaType, query: str) -> Device:
    """Return the first device that matches `query`.

    `query` is an index into `list_devices`, a name, or a substring of a description (maybe empty).
    """
    for index, device in enumerate(list_devices(media_type)):
        if query == str(index) or (
            not query.isdecimal()
            and (query == device.name or query.lower() in device.description.lower())
        ):
            return device
    label = DEVICE_TYPE_NAMES[media_type] + (f" {query!r}" if query else "")
    raise StreamError(f"found no {label}; `rmvit live --list` lists the devices")


def _find_current_name(media_type: MediaType, device: Device) -> str:
    """Look up `device` again: its name may now identify another device or, on macOS, a screen."""
    names = [d.name for d in list_devices(media_type) if d.description == device.description]
    if not names:
        raise StreamError(f"{device.description} is disconnected")
    return device.name if device.name in names else names[0]


def _select_avfoundation_mode(url: str, requested: CameraMode) -> CameraMode:
    """Return the nearest size, at its lowest rate that reaches the requested one, or its highest.

    avfoundation accepts only a mode's exact size and maximum rate. It logs the modes when it
    rejects a size. All threads' logs are captured, because a sink's may contain its URL.
    """
    with _log_level_lock, av.logging.Capture(local=False) as logs:
        previous_level = av.logging.get_level()
        av.logging.set_level(av.logging.ERROR)
        try:
            with suppress(av.FFmpegError):
                av.open(url, "r", "avfoundation", container_options={"video_size": "1x1"}).close()
        finally:
            av.logging.set_level(previous_level)
    modes = [
        CameraMode(Size(int(match[2]), int(match[1])), float(match[3]))
        for _, _, message in logs
        if (match := re.search(r"(\d+)x(\d+)@\[[\d.]+ ([\d.]+)\]fps", message))
    ]
    return min(
        modes,
        key=lambda mode: (
            abs(mode.size.height - requested.size.height)
            + abs(mode.size.width - requested.size.width),
            mode.frame_rate < 0.99 * requested.frame_rate,  # 29.97 counts as 30
            abs(mode.frame_rate - requested.frame_rate),
        ),
        default=requested,
    )


def open_device(
    media_type: MediaType, device: Device, mode: CameraMode
) -> tuple[InputContainer, float | None]:
    """Open `device`, in the supported mode nearest to `mode` if it is a camera.

    Returns:
        The container, and the camera's frame rate if the driver does not set it on the stream.
    """
    driver, template = DRIVERS[media_type]
    url, frame_rate = template.format(_find_current_name(media_type, device)), None
    if media_type == "audio":
        attempts = MICROPHONE_OPTIONS.get(driver, [{}])
    elif driver == "avfoundation":
        size, frame_rate = _select_avfoundation_mode(url, mode)
        attempts = [{"video_size": str(size), "framerate": f"{frame_rate:g}"}]
    else:
        size_options = {"video_size": str(Size(*mode.size))}
        rate_options = {"framerate": f"{mode.frame_rate:g}"}
        mode_options = size_options | rate_options
        # Most USB cameras reach HD at full rate only in MJPEG.
        mjpeg = [{"input_format": "mjpeg", **mode_options}] if driver == "v4l2" else []
        attempts = [*mjpeg, mode_options, size_options, rate_options, {}]
    for options in attempts[:-1]:
        with suppress(av.FFmpegError):
            return av.open(url, "r", driver, container_options=options), frame_rate
    return av.open(url, "r", driver, container_options=attempts[-1]), frame_rate
