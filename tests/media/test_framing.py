import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import convert_and_read, list_files, write_video

import rmvit
from rmvit.media.framing import SCANNERS, FramingValidator

FORMATS = {
    "in.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "in.gif": {"codec": "gif", "pix_fmt": "rgb8"},
    "in.wmv": {"codec": "wmv2"},
    "in.ts": {"gop_size": 1},
    "in.m2ts": {"gop_size": 1},
    "in.flv": {"codec": "flv", "qmin": 8, "qmax": 8},
    "in.mpg": {"codec": "mpeg2video"},
    "in.mxf": {"codec": "mpeg2video"},
    "in.ogv": {"codec": "libvpx", "gop_size": 1},
    "live.webm": {"codec": "libvpx", "muxer_options": {"live": "1"}},
}


def write_noise_video(name):
    frames = list(np.random.default_rng(0).integers(0, 256, (20, 48, 64, 3), np.uint8))
    return write_video(name, frames, **FORMATS[name]).read_bytes()


@pytest.mark.parametrize("name", FORMATS)
def test_intact_file_keeps_every_frame(name):
    write_noise_video(name)
    assert len(convert_and_read(name).frames) == 20


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("damage", ["truncated", "zeroed"])
def test_damage_error_reports_time(name, damage):
    data = write_noise_video(name)
    start, end = len(data) * 6 // 10 + 1, len(data) * 8 // 10
    remainder = bytes(end - start) + data[end:] if damage == "zeroed" else b""
    Path(name).write_bytes(data[:start] + remainder)
    with pytest.raises(rmvit.InputError, match=rf"{name} is (truncated|damaged).* at 0\.[2-6]\d s"):
        rmvit.convert(name, "out.mp4")
    assert list_files() == [name]


def test_lost_transport_stream_packets_are_detected():
    data = write_noise_video("in.ts")
    start = len(data) // 376 * 188
    Path("in.ts").write_bytes(data[:start] + data[start + 45 * 188 :])
    with pytest.raises(rmvit.InputError, match=r"is damaged at 0\.[34]\d s"):
        rmvit.convert("in.ts", "out.mp4")


@pytest.mark.parametrize("name", ["in.ts", "in.avi"])
def test_range_before_damage_is_converted(name):
    data = write_noise_video(name)
    Path(name).write_bytes(data[: len(data) * 9 // 10 + 1])
    assert len(convert_and_read(name, end=0.2).frames) == 5


@pytest.mark.parametrize("format_name", SCANNERS)
@given(
    prefix=st.sampled_from([b"", b"RIFF", b"OggS", b"G", b"\0\0\1\xba", b"\x06\x0e\x2b\x34"]),
    data=st.binary(max_size=400),
)
def test_scanner_terminates_on_arbitrary_bytes(format_name, prefix, data):
    validator = FramingValidator(io.BytesIO((prefix + data) * 4), format_name)
    assert validator.find_problem() in (None, "is truncated", "is damaged")


@pytest.mark.parametrize("name", ["in.mkv", "in.flv"])
def test_appended_file_that_ffmpeg_would_skip_is_rejected(name):
    Path(name).write_bytes(write_video(name).read_bytes() * 3)
    with pytest.raises(rmvit.InputError, match=r"has a second file appended.* at 0\.\d+ s"):
        rmvit.convert(name, "out.mp4")
