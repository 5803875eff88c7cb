from pathlib import Path

import av
import pytest
from support import convert_and_read, make_quadrants, make_tone, measure_audio_onset, write_video

import rmvit


@pytest.mark.parametrize(
    ("output", "codecs"),
    [
        ("out.mp4", ["aac", "aac"]),
        ("out.mkv", ["aac", "pcm_s16le"]),
        ("out.mov", ["aac", "pcm_s16le"]),
        ("out.webm", ["opus", "opus"]),
    ],
)
@pytest.mark.parametrize("layout", ["mono", "5.1"])
def test_all_audio_streams_are_preserved(output, codecs, layout):
    write_video("in.mov", audio_codecs=["aac", "pcm_s16le"], layout=layout)
    assert convert_and_read("in.mov", output).audio_streams == list(
        zip(codecs, ["eng", "fra"], strict=True)
    )


def test_supported_audio_is_copied_without_reencoding():
    rmvit.convert(write_video("in.mp4", audio_codecs=["aac"]), "out.mp4")
    with av.open("in.mp4") as before, av.open("out.mp4") as after:
        packets = [[(p.pts, bytes(p)) for p in each.demux(audio=0)] for each in (before, after)]
    assert packets[0] == packets[1]


@pytest.mark.parametrize(
    ("source", "audio_codec"), [("in.mp4", "aac"), ("in.ts", "mp2"), ("in.mkv", "flac")]
)
@pytest.mark.parametrize("output", ["out.mp4", "out.mkv", "out.mov", "out.webm"])
def test_audio_stays_synchronized_when_video_starts_later(source, audio_codec, output):
    write_video(
        source,
        times=list(range(200, 640, 40)),
        audio_codecs=[audio_codec],
        audio_start_seconds=0.4,
        origin=10,
    )
    video = convert_and_read(source, output)
    assert len(video.frames) == 10 and video.seconds == pytest.approx(0.6, abs=0.06)
    assert measure_audio_onset(output) == pytest.approx(measure_audio_onset(source), abs=0.004)


def write_video_with_audio(path, codec, rate=48000, layout="mono", languages=("eng",)):
    """Write 0.4 s of video, with one audio stream for each language."""
    with av.open(path, "w") as output:
        video = output.add_stream("libx264", 25, width=64, height=48)
        tracks = [output.add_stream(codec, rate, layout=layout) for _ in languages]
        for track, language in zip(tracks, languages, strict=True):
            track.metadata["language"] = language
        for track in tracks:
            tone = make_tone(0.4, rate, layout, 440, 0)
            tone.pts = 0
            output.mux(track.encode(tone) + track.encode(None))
        for _ in range(10):
            output.mux(video.encode(av.VideoFrame.from_ndarray(make_quadrants())))
        output.mux(video.encode(None))
    return Path(path)


def measure_audio(path):
    """Return the first audio stream's channel count and decoded seconds."""
    with av.open(path) as container:
        frames = list(container.decode(audio=0))
    return frames[0].layout.nb_channels, sum(frame.samples / frame.rate for frame in frames)


@pytest.mark.parametrize(
    ("codec", "rate", "layout"),
    [
        ("libmp3lame", 11025, "mono"),
        ("pcm_u8", 5512, "mono"),
        ("pcm_s32le", 384000, "stereo"),
        ("pcm_s16be", 48000, "6.1"),
        ("pcm_s16be", 44100, "5.1.4"),
        ("pcm_s16le", 48000, "hexadecagonal"),
    ],
)
@pytest.mark.parametrize("output", ["out.mp4", "out.mkv", "out.mov", "out.webm"])
def test_audio_is_transcoded_to_fit_container(codec, rate, layout, output):
    rmvit.convert(write_video_with_audio("in.mov", codec, rate, layout), output)
    channel_count, seconds = measure_audio(output)
    assert channel_count == av.AudioLayout(layout).nb_channels
    assert seconds == pytest.approx(0.4, abs=0.15)


def test_aac_that_changes_sample_rate_keeps_its_speed():
    parts = [write_video_with_audio("part.ts", "aac", rate).read_bytes() for rate in (48000, 24000)]
    Path("in.ts").write_bytes(b"".join(parts))
    rmvit.convert("in.ts", "out.mp4")
    assert measure_audio("out.mp4")[1] == pytest.approx(0.85, abs=0.06)


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv", "out.mov", "out.webm"])
def test_audio_languages_are_preserved(output):
    languages = ["deu", "ger", "zho", "fre", "eng", "yue"]
    video = convert_and_read(write_video_with_audio("in.mkv", "aac", languages=languages), output)
    assert [language for _, language in video.audio_streams] == languages
