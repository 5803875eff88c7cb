from fractions import Fraction
from pathlib import Path

import pytest
from PIL import Image
from studio.studio_helpers import write_ramp_video

from rmvit.core.frame import RGB
from rmvit.media.factory import open_source
from rmvit.studio.timeline import read_timeline


def write_joined_video(second_origin):
    first = write_ramp_video("a.ts", 10).read_bytes()
    second = write_ramp_video("b.ts", 10, origin=second_origin).read_bytes()
    (path := Path("joined.ts")).write_bytes(first + second)
    return path


def write_animation(name):
    first, *others = (Image.new("RGB", (64, 48), (40 * index,) * 3) for index in range(4))
    first.save(name, save_all=True, append_images=others, duration=[100, 500, 30, 200])
    return Path(name)


@pytest.mark.parametrize(
    "write_input",
    [
        lambda: write_ramp_video("a.mp4", 30),
        lambda: write_ramp_video("a.mkv", 4, times=[0, 33, 67, 3000, 3033]),
        lambda: write_ramp_video("a.mkv", 9, origin=7, audio_codecs=["aac"]),
        lambda: write_ramp_video("a.webm", 9, codec="libvpx", muxer_options={"live": "1"}),
        lambda: write_ramp_video("a.avi", 9, codec="mpeg2video"),
        lambda: write_ramp_video("a.h264", 9),
        lambda: write_joined_video(0),
        lambda: write_joined_video(600),
        lambda: write_animation("a.gif"),
        lambda: write_animation("a.webp"),
    ],
)
def test_timeline_addresses_every_decoded_frame(write_input):
    path = write_input()
    timeline, frames = read_timeline(path), list(open_source(path).read_frames(RGB))
    assert len(timeline.timestamps) == len(frames)
    for timestamp, frame in zip(timeline.timestamps, frames, strict=True):
        assert abs(timestamp - frame.time) <= Fraction(1, 1000)
        assert (timeline.read_frame(timestamp, 1).planes[0] == frame.planes[0]).all()
    assert timeline.find_timestamp(Fraction(10**6)) == timeline.timestamps[-1]
