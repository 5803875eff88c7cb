from pathlib import Path

import av
import numpy as np
import pytest
from support import list_files, write_video

import rmvit


def write_noise_video(path, **options):
    rng = np.random.default_rng(0)
    frames = list(rng.integers(0, 256, (40, 48, 64, 3), np.uint8))
    return write_video(path, frames, gop_size=8, **options).read_bytes()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.mp4", {"muxer_options": {"movflags": "faststart"}}),
        ("in.mkv", {}),
        ("in.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
        ("in.ts", {}),
    ],
)
def test_truncation_error_reports_time(name, options):
    data = write_noise_video(name, **options)
    Path(name).write_bytes(data[: len(data) // 2 + 100])
    with pytest.raises(rmvit.InputError, match=rf"{name} is (truncated|damaged).* at 0\.[5-9]\d s"):
        rmvit.convert(name, "out.mp4")
    assert list_files() == [name]


def test_matroska_truncation_within_duration_tolerance_is_detected():
    data = write_noise_video("in.mkv")
    Path("in.mkv").write_bytes(data[: len(data) * 9 // 10])
    with pytest.raises(rmvit.InputError, match="is truncated"):
        rmvit.convert("in.mkv", "out.mp4")


def test_truncation_at_packet_boundary_is_detected():
    data = write_noise_video("in.mp4", muxer_options={"movflags": "faststart"})
    with av.open("in.mp4") as container:
        Path("cut.mp4").write_bytes(data[: container.streams.video[0].index_entries[38].pos])
    with pytest.raises(rmvit.InputError, match="is truncated at 1"):
        rmvit.convert("cut.mp4", "out.mp4")


@pytest.mark.parametrize(
    ("name", "codec"), [("in.mp4", "libx264"), ("in.mkv", "libx264"), ("in.webm", "libvpx-vp9")]
)
def test_corruption_error_reports_time(name, codec):
    data = bytearray(write_noise_video(name, codec=codec))
    data[len(data) // 2 : len(data) // 2 + 9000] = bytes(9000)
    Path(name).write_bytes(data)
    with pytest.raises(rmvit.InputError, match=r"damaged at 0\.[5-9]\d s"):
        rmvit.convert(name, "out.mp4")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nprivate.ts\n#EXT-X-ENDLIST\n"),
        ("list.mp4", "ffconcat version 1.0\nfile private.ts\n"),
    ],
)
def test_playlist_is_rejected(name, text):
    write_video("private.ts")
    Path(name).write_text(text)
    with pytest.raises(rmvit.InputError, match="playlists are not followed"):
        rmvit.convert(name, "out.mp4")
