from fractions import Fraction
from pathlib import Path

import av
import pytest
from support import convert_and_read, write_video

import rmvit
from rmvit.media.metadata import advance_timecode, contains_location


def add_metadata_and_subtitles(output, stream):
    output.metadata.update(title="Take 1", location="+51.5334-000.1255/")
    stream.metadata["timecode"] = "01:02:03:04"
    time_base = Fraction(1, 1000)
    output.set_chapters(
        [
            {
                "id": n + 1,
                "start": 200 * n,
                "end": 200 * n + 200,
                "time_base": time_base,
                "metadata": {"title": title},
            }
            for n, title in enumerate(["One", "Two"])
        ]
    )
    cue = av.Packet("Voilà".encode())
    cue.stream = output.add_mux_stream("subrip", time_base=time_base)
    cue.pts, cue.dts, cue.duration, cue.time_base = 0, 0, 300, time_base
    return [cue]


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv", "out.mov", "out.webm"])
@pytest.mark.parametrize("start", [0, 0.08])
def test_timecode_chapters_and_subtitles_are_copied_but_location_is_not(output, start):
    video = convert_and_read(
        write_video("in.mkv", prepare=add_metadata_and_subtitles), output, start=start
    )
    assert video.chapters == [("One", 0), ("Two", pytest.approx(0.2 - start))]
    assert video.metadata["title"] == "Take 1" and b"51.5334" not in Path(output).read_bytes()
    if output != "out.webm":
        assert video.metadata["timecode"] == ("01:02:03:06" if start else "01:02:03:04")
    with av.open(output) as container:
        cue = next(container.demux(subtitles=0))
        assert cue.decode()[0].dialogue.decode() == "Voilà"
        assert cue.duration * cue.time_base == pytest.approx(0.3 - start)


def test_subtitles_are_transcoded_from_mp4_to_mkv():
    rmvit.convert(write_video("in.mkv", prepare=add_metadata_and_subtitles), "first.mp4")
    rmvit.convert("first.mp4", "out.mkv")
    with av.open("out.mkv") as container:
        assert next(container.decode(subtitles=0)).dialogue.decode() == "Voilà"


@pytest.mark.parametrize(
    ("timecode", "frame_count", "frame_rate", "expected"),
    [
        ("00:00:59:24", 1, 25, "00:01:00:00"),
        ("00:00:59;29", 1, Fraction(30000, 1001), "00:01:00;02"),
        ("00:09:59;29", 1, Fraction(30000, 1001), "00:10:00;00"),
        ("00:00:00;00", 107892, Fraction(30000, 1001), "01:00:00;00"),
        ("23:59:59:23", 1, Fraction(24000, 1001), "00:00:00:00"),
    ],
)
def test_advance_timecode_handles_carry_and_drop_frame(timecode, frame_count, frame_rate, expected):
    assert advance_timecode(timecode, frame_count, frame_rate) == expected


@pytest.mark.parametrize(
    "text",
    [
        "F/2.8, SS 320, ISO 100, EV 0, GPS (2.2950, 48.8577, 19), D 24.26m",
        "HOME(149.02,-20.25) 2017.08.05 14:11:51",
        "[iso: 100] [latitude: 48.857700] [longitude: 2.295000] [rel_alt: 1.2]",
        "[longtitude : -2.29]",
        '{"lat":48.85,"lon":2.29}',
        "GPS(W: 2.29, N: 48.85, 19)",
        "$GPRMC,123519,A,4807.038,N,01131.000,E",
        "N48.8577 E2.2950 60 km/h",
        "48.85 N, 2.29 E",
        "+48.8577+002.2950/",
        "48°51'27\"N 2°17'42\"E",
    ],
)
def test_contains_location_detects_coordinates(text):
    assert contains_location(text.encode())


@pytest.mark.parametrize(
    "text",
    [
        "The GPS says 2.5 miles, so we are home at 10.30.",
        "It costs 12.99, 14.99 with a flat 10.50 fee. It is 20° outside.",
        r"0,0,Default,,0,0,0,,{\pos(320.1234,240.5678)}Hello",
    ],
)
def test_contains_location_ignores_dialogue(text):
    assert not contains_location(text.encode())


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv", "out.mov", "out.webm"])
@pytest.mark.parametrize("dialogue", [[], ["Hello"]])
def test_subtitle_cues_with_coordinates_are_dropped(output, dialogue):
    def add_subtitles(container, _):
        stream = container.add_mux_stream("subrip", time_base=Fraction(1, 1000))
        for index, text in enumerate([*dialogue, "GPS (2.2950, 48.8577, 19)"]):
            cue = av.Packet(text.encode())
            cue.stream, cue.time_base = stream, Fraction(1, 1000)
            cue.pts, cue.dts, cue.duration = 100 * index, 100 * index, 100
            yield cue

    video = convert_and_read(write_video("in.mkv", prepare=add_subtitles), output)
    data = Path(output).read_bytes()
    assert len(video.frames) == 10 and b"48.8577" not in data
    assert (b"Hello" in data) == bool(dialogue)
