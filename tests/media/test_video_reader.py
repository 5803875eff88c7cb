from pathlib import Path

import av
import numpy as np
import pytest
from support import (
    assert_quadrant_colors,
    convert_and_read,
    force_opaque_alpha,
    list_files,
    make_quadrants,
    make_tone,
    measure_audio_onset,
    sample_quadrants,
    write_video,
)

import rmvit


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv", "out.mov", "out.webm"])
def test_variable_frame_rate_is_preserved(output):
    times = [0, 40, 50, 900, 940, 1700, 1710, 2500]
    write_video("in.mp4", [make_quadrants()] * 7, times=times, options={"bf": "0"})
    video = convert_and_read("in.mp4", output)
    assert video.times == times[:-1]
    assert video.seconds == pytest.approx(2.5, abs=0.002)


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [("in.webm", "libvpx-vp9", "yuva420p"), ("in.mov", "qtrle", "argb")],
)
def test_input_alpha_is_preserved(name, codec, pix_fmt):
    alpha = np.tile(np.repeat(np.array([0, 255], np.uint8), 32), (48, 1))
    write_video(name, [np.dstack([make_quadrants(), alpha])] * 3, codec=codec, pix_fmt=pix_fmt)
    frame = convert_and_read(name, "out.mov", "rgba", **force_opaque_alpha()).frames[1]
    assert sample_quadrants(frame)[:, 3].tolist() == [0, 255, 0, 255]


def test_concatenated_recordings_are_continuous_and_letterboxed():
    parts = [
        write_video(f"{n}.ts", [make_quadrants(*size)] * 30, audio_codecs=["aac"])
        for n, size in enumerate([(48, 64), (96, 64)])
    ]
    Path("in.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    video = convert_and_read("in.ts", **force_opaque_alpha())
    assert np.diff(video.times).tolist() == [40] * 59 and video.seconds == pytest.approx(
        2.4, abs=0.1
    )
    assert_quadrant_colors(video.frames[-1][:, 16:48], tolerance=8)
    assert video.frames[-1][:, :12].max() < 10  # letterboxed, not stretched


def test_progress_total_is_none_without_duration():
    write_video("in.webm", codec="libvpx-vp9", muxer_options={"live": "1"})
    updates = []
    rmvit.convert("in.webm", "out.mp4", progress=updates.append)
    assert [(update.frames, update.total) for update in updates] == [
        (n, None) for n in range(1, 11)
    ]


@pytest.mark.parametrize("name", ["my clip é.MP4", "100%done %d.mp4", "http:take:1.mp4", "-x.mp4"])
def test_filenames_with_special_characters_are_literal(name):
    Path(name).write_bytes(write_video("plain.mp4").read_bytes())
    assert len(convert_and_read(name, f"{name} out.MKV").frames) == 10


@pytest.mark.parametrize("source", ["in.mp4", "in.ts"])
def test_time_range_trims_video_and_audio(source):
    frames = [np.full((48, 64, 3), 4 * index, np.uint8) for index in range(60)]
    write_video(source, frames, audio_codecs=["aac"], audio_start_seconds=1.8, gop_size=10)
    video = convert_and_read(source, start=1.63, end=2.0, **force_opaque_alpha())
    assert [round(frame.mean() / 4) for frame in video.frames] == list(range(40, 50))
    assert video.times[0] == 0 and video.seconds == pytest.approx(0.4, abs=0.06)
    assert measure_audio_onset("out.mp4") == pytest.approx(
        measure_audio_onset(source) - 1.6, abs=0.004
    )
    with pytest.raises(rmvit.InputError, match="has no frames from 9 s on"):
        rmvit.convert(source, "late.mp4", start=9)


def test_start_between_time_base_multiples_preserves_frame_spacing():
    write_video("in.avi", [make_quadrants()] * 50, codec="mpeg2video", max_b_frames=2, gop_size=12)
    with av.open("in.avi") as container:
        frame_count = sum(frame.time + 0.04 > 1.42 for frame in container.decode(video=0))
    assert convert_and_read("in.avi", "out.mov", start=1.42).times == list(
        range(0, 40 * frame_count, 40)
    )


def test_audio_only_input_is_rejected():
    with av.open("in.m4a", "w") as output:
        stream = output.add_stream("aac", 48000)
        output.mux(stream.encode(make_tone(0.1, 48000, "stereo", 440, 0)) + stream.encode(None))
    with pytest.raises(rmvit.InputError, match=r"in\.m4a has no video, only audio"):
        rmvit.convert("in.m4a", "out.mp4")
    assert list_files() == ["in.m4a"]


def test_video_above_max_side_is_rejected():
    write_video("in.mkv", [make_quadrants(2, 8194)], codec="ffv1")
    with pytest.raises(rmvit.InputError, match="8194x2; video is limited to 8192 pixels per side"):
        rmvit.convert("in.mkv", "out.mp4")
