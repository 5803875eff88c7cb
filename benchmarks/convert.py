"""Measures the cold-start time and peak memory of `rmvit convert` for each type of job.

    python benchmarks/convert.py FOOTAGE [FILTER]

FOOTAGE is an MP4 of a person, about ten seconds long. FILTER selects the jobs whose names contain
it. Requires Linux.
"""

import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random

import av
from PIL import Image, ImageOps

from rmvit.benchmark.input_clips import SAMPLE_VIDEO_PATH, load_frames, write_clip
from rmvit.cli.console import print_table
from rmvit.core.geometry import Size


def write_repeated_clip(footage: Path, path: Path, repeat_count: int) -> Path:
    """Remux the video stream of `footage` to `path`, repeated `repeat_count` times."""
    with av.open(path, "w") as output:
        output_stream = None
        for repeat_index in range(repeat_count):
            with av.open(footage) as container:
                stream = container.streams.video[0]
                output_stream = output_stream or output.add_stream_from_template(stream)
                for packet in container.demux(stream):
                    if packet.size:
                        packet.pts += repeat_index * stream.duration
                        packet.dts += repeat_index * stream.duration
                        packet.stream = output_stream
                        output.mux(packet)
    return path


def measure_conversion(*arguments: object) -> dict[str, float]:
    """Run `rmvit convert` with `arguments`, and return its speed and resource usage."""
    command = [sys.executable, "-m", "rmvit", "convert", *map(str, arguments), "--overwrite"]
    start_time = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        log = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start_time
    if status:
        sys.exit(log)
    frames = int(re.findall(r"(\d+) frames? in", log)[-1])
    return {
        "frames": frames,
        "s": seconds,
        "FPS": frames / seconds,
        "cores": (usage.ru_utime + usage.ru_stime) / seconds,
        "MB": usage.ru_maxrss // 1024,
    }


def write_photos(footage: Path, directory: Path, count: int) -> Path:
    """Write `count` JPEGs of random size, from 0.3 to 12 megapixels, and aspect ratio."""
    frames, random = load_frames(footage, None), Random(0)
    directory.mkdir()
    for index in range(count):
        pixel_count, aspect = 3e5 * 40 ** random.random(), 2 ** random.uniform(-0.8, 0.8)
        size = round((pixel_count * aspect) ** 0.5), round((pixel_count / aspect) ** 0.5)
        image = ImageOps.fit(Image.fromarray(random.choice(frames)), size, Image.BILINEAR)
        image.save(directory / f"{index}.jpg", quality=90)
    return directory


def write_scaled_clip(footage: Path, height: int, frame_count: int) -> Path:
    """Write a 16:9 clip that is `height` pixels high."""
    write_clip(footage, Size(height, height * 16 // 9), frame_count, path := Path(f"{height}.mp4"))
    return path


def resolve_input(source: Path | Callable[[], Path]) -> Path:
    """Generate the input in a subprocess, because a child inherits its parent's peak RSS."""
    if isinstance(source, Path):
        return source
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(source).result()


def main(footage: Path, name_filter: str = "") -> None:
    write_long_clip = partial(write_repeated_clip, footage, Path("long.mp4"), 4)
    jobs = {
        ".mp4": (footage, "out.mp4"),
        ".mp4, blur": (footage, "out.mp4", "--background", "blur"),
        ".mp4, image background": (footage, "out.mp4", "--background", "photo.jpg"),
        ".mp4, video background": (footage, "out.mp4", "--background", SAMPLE_VIDEO_PATH),
        ".mp4, k = 0.18": (footage, "out.mp4", "--downsample", 0.18),
        ".mp4, --threads 1": (footage, "out.mp4", "--threads", 1, "--end", 4),
        ".mp4, four times as long": (write_long_clip, "out.mp4"),
        ".mp4, 360p": (partial(write_scaled_clip, footage, 360, 250), "out.mp4"),
        ".mp4, 720p": (partial(write_scaled_clip, footage, 720, 250), "out.mp4"),
        ".mp4, 4K": (partial(write_scaled_clip, footage, 2160, 100), "out.mp4"),
        ".mkv and a lossless matte": (footage, "out.mkv", "--matte", "matte.mkv", "--end", 4),
        ".mov": (footage, "out.mov", "--end", 4),
        ".webm": (footage, "out.webm", "--end", 4),
        ".gif": (footage, "out.gif", "--end", 4),
        ".png sequence": (footage, "out/%04d.png", "--end", 4),
        ".jpg sequence": (footage, "out/%04d.jpg", "--end", 4),
        ".webp sequence": (footage, "out/%04d.webp", "--end", 2),
        "one photo": (Path("photo.jpg"), "out.png"),
        "200 photos": (partial(write_photos, footage, Path("photos"), 200), "cutouts"),
    }
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        Image.fromarray(load_frames(footage, None)[0]).save("photo.jpg")
        rows = {}
        for name, (source, output, *options) in jobs.items():
            if name_filter in name:
                path = resolve_input(source)
                if path.is_file():  # populates the compilation caches
                    measure_conversion(path, output, *options, "--end", 0.01)
                rows[name] = measure_conversion(path, output, *options)
    print_table(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), *sys.argv[2:])
