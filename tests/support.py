"""Shared test helpers: write small media files, decode outputs, and run the CLI."""

import socket
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
from PIL import Image

import rmvit

HEIGHT, WIDTH = 48, 64
WAIT_TIMEOUT_SECONDS = 120
QUADRANT_COLORS = np.array([(200, 40, 40), (40, 180, 60), (30, 60, 190), (225, 225, 225)], np.uint8)


def make_quadrants(height=HEIGHT, width=WIDTH):
    """Return uint8 RGB with a distinct color per quadrant, which reveals rotations and flips."""
    y, x = np.indices((height, width))
    return QUADRANT_COLORS[2 * (2 * y // height) + 2 * x // width]


def sample_quadrants(image):
    height, width = image.shape[:2]
    return np.array([image[height * y // 4, width * x // 4] for y in (1, 3) for x in (1, 3)], int)


def assert_quadrant_colors(image, expected=QUADRANT_COLORS, tolerance=5):
    np.testing.assert_allclose(sample_quadrants(image)[:, :3], expected, atol=tolerance)


def save_image(path, image, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.ascontiguousarray(image)).save(path, **options)
    return Path(path)


def load_image(path):
    with Image.open(path) as image:
        return np.asarray(image)


def force_alpha(alpha):
    """Return `keep` and `drop` options that set the matte to `alpha`, overriding the network."""
    alpha = np.asarray(alpha, np.uint8)
    return {
        "keep": save_image("masks/keep.png", alpha),
        "drop": save_image("masks/drop.png", ~alpha),
    }


def force_opaque_alpha(height=HEIGHT, width=WIDTH):
    return force_alpha(np.full((height, width), 255))


def force_transparent_alpha(height=HEIGHT, width=WIDTH):
    return force_alpha(np.zeros((height, width)))


def make_tone(seconds, rate, layout, frequency, silent_until):
    times = np.arange(round(seconds * rate)) / rate
    wave = 9000 * np.sin(2 * np.pi * frequency * times) * (times >= silent_until)
    samples = np.repeat(wave.astype(np.int16), len(av.AudioLayout(layout).channels))
    frame = av.AudioFrame.from_ndarray(samples[None], "s16", layout)
    frame.rate, frame.time_base = rate, Fraction(1, rate)
    return frame


def write_video(
    path,
    frames=None,
    *,
    codec="libx264",
    pix_fmt="yuv420p",
    times=None,
    audio_codecs=(),
    audio_start_seconds=0.0,
    layout="stereo",
    origin=0,
    options=None,
    muxer_options=None,
    prepare=lambda output, stream: (),
    **tags,
):
    """Encode uint8 RGB or RGBA `frames` at 25 FPS, and return the path.

    `times` are the frames' boundaries in milliseconds, and `origin` offsets them in seconds.
    `prepare(output, stream)` runs before muxing and may return packets. `tags` are attributes to
    set on the encoder.
    """
    frames = [make_quadrants()] * 10 if frames is None else frames
    times = times or [40 * index for index in range(len(frames) + 1)]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w", container_options=muxer_options) as output:
        options = options or {"crf": "8"} if codec.startswith("lib") else options
        time_base = Fraction(1, 25 if codec in ("mpeg2video", "mjpeg") else 1000)
        stream = output.add_stream(codec, 25, options, time_base=time_base)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *frames[0].shape[:2], pix_fmt
        stream.codec_context.flags |= av.codec.context.Flags.frame_duration
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        tracks = [output.add_stream(name, 48000, layout=layout) for name in audio_codecs]
        for track, language in zip(tracks, ("eng", "fra"), strict=False):
            track.metadata["language"] = language
        for packet in prepare(output, stream) or ():
            output.mux(packet)
        packets = []
        for harmonic, track in enumerate(tracks, 1):
            frame = make_tone(times[-1] / 1000, 48000, layout, 440 * harmonic, audio_start_seconds)
            frame.pts = 48000 * origin
            packets += track.encode(frame) + track.encode(None)
        for rgb, start, end in zip(frames, times, times[1:], strict=False):
            frame = av.VideoFrame.from_ndarray(
                rgb, "rgba" if rgb.shape[2] == 4 else "rgb24"
            ).reformat(
                format=pix_fmt,
                dst_colorspace={1: "ITU709", 9: "BT2020"}.get(tags.get("colorspace"), "ITU601"),
                dst_color_range=tags.get("color_range", 2 if "yuvj" in pix_fmt else 1),
            )
            frame.time_base = time_base
            frame.pts, frame.duration = (
                int(Fraction(t, 1000) / time_base) for t in (start + 1000 * origin, end - start)
            )
            packets += stream.encode(frame)
        packets += stream.encode(None)
        output.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return Path(path)


def write_10_bit_video(path, planes, **tags):
    """Write one lossless frame of 10-bit Y, Cb and Cr."""
    frame = av.VideoFrame(WIDTH, HEIGHT, "yuv444p10le")
    for plane, values in zip(frame.planes, planes, strict=True):
        plane.update(np.ascontiguousarray(values))
    with av.open(path, "w") as output:
        stream = output.add_stream("ffv1", 25, width=WIDTH, height=HEIGHT, pix_fmt="yuv444p10le")
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
            setattr(frame, name, value)
        output.mux(stream.encode(frame) + stream.encode(None))


def read_video(path, format="rgb24"):
    with av.open(f"file:{path}") as container:
        stream = container.streams.video[0]
        decoder = stream.codec_context
        if decoder.name == "vp9" and format == "rgba":
            decoder = av.CodecContext.create("libvpx-vp9", "r")
        frames = [
            frame
            for packet in container.demux(stream)
            for frame in decoder.decode(packet if packet.size else None)
        ]
        start = (container.start_time or 0) / 1e6
        return SimpleNamespace(
            frames=[frame.to_ndarray(format=format) for frame in frames],
            times=[round(1000 * (frame.pts * stream.time_base - start)) for frame in frames],
            first=frames[0],
            seconds=(container.duration or 0) / 1e6,
            codec=stream.codec_context.name,
            audio_streams=[
                (s.codec_context.codec.canonical_name, s.language) for s in container.streams.audio
            ],
            metadata={
                k.lower(): v for part in (container, stream) for k, v in part.metadata.items()
            },
            chapters=[
                (c["metadata"]["title"], float(c["start"] * c["time_base"]))
                for c in container.chapters()
            ],
        )


def measure_audio_onset(path):
    """Return the seconds from the first video frame to the first non-silent audio sample."""
    with av.open(str(path)) as container:
        video_start = next(container.decode(video=0)).time
    with av.open(str(path)) as container:
        for frame in container.decode(audio=0):
            (mono,) = av.AudioResampler("flt", "mono").resample(frame)
            if len(loud_indices := np.flatnonzero(abs(mono.to_ndarray()[0]) > 0.1)):
                return frame.time + loud_indices[0] / frame.rate - video_start
    raise AssertionError(f"{path} is silent")


def convert_and_read(source, output="out.mp4", format="rgb24", **options):
    rmvit.convert(source, output, **options)
    return read_video(output, format)


def build_command(*arguments):
    return [sys.executable, "-m", "rmvit", *map(str, arguments)]


def run_cli(*arguments, **options):
    return subprocess.run(build_command(*arguments), capture_output=True, text=True, **options)


def wait_until(condition):
    """Poll `condition` and return its first truthy result. The timeout only prevents a hang."""
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition not met within {WAIT_TIMEOUT_SECONDS} s"
        time.sleep(0.05)
    return result


def find_free_port(socket_type=socket.SOCK_STREAM):
    with socket.socket(type=socket_type) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def get_manifest_name(pattern):
    from rmvit.core.sequence_manifest import get_manifest_path
    from rmvit.core.sequence_pattern import SequencePattern

    return get_manifest_path(SequencePattern.parse(Path(pattern))).name


def list_files(directory="."):
    """List all files recursively, including hidden ones, except the masks of `force_alpha`."""
    paths = (path.relative_to(directory) for path in Path(directory).rglob("*") if path.is_file())
    return sorted(path.as_posix() for path in paths if path.parts[0] != "masks")


def write_labeled_dataset(root, count=8, size=(HEIGHT, WIDTH), directories=("image", "alpha")):
    """Write `count` image and alpha pairs, each a bright rectangle on noise."""
    rng = np.random.default_rng(0)
    for index in range(count):
        alpha = np.zeros(size, np.uint8)
        alpha[8 + index :, 10 + index : 40] = 255
        alpha[7 + index, 10 + index : 40] = 128
        image = rng.integers(0, 100, (*size, 3), np.uint8) + alpha[..., None] // 2
        save_image(Path(root, directories[0], f"p{index}.jpg"), image)
        save_image(Path(root, directories[1], f"p{index}.png"), alpha)
    return Path(root)
