"""Runs `rmvit live` at 720p and 30 FPS, and reports speed and resident memory for each minute.

    python benchmarks/live.py FOOTAGE MINUTES

The footage plays forward and backward, so that no scene cut resets the recurrent state.
"person %" is the percentage of pixels that are not the green background, over one such cycle: it
changes if the matte drifts. Requires Linux, and 25 MB per minute in the temporary directory.
"""

import itertools
import resource
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np

from rmvit.benchmark.input_clips import load_frames
from rmvit.cli.console import configure_logging, print_message, print_table
from rmvit.core.geometry import Size
from rmvit.core.options import CompositingOptions, MattingOptions
from rmvit.live.session import LiveOptions, LiveSession
from rmvit.live.status import LiveStatus

FRAME_RATE, CYCLE_COUNT = 30, 5
INTERVAL_SECONDS = 60
WARMUP_MINUTES = 5  # excluded from the memory trend


def write_palindrome_video(footage: Path, path: Path) -> int:
    """Write `footage` forward and backward repeatedly; return the frame count of one cycle."""
    frames = load_frames(footage, Size(720, 1280))
    frames += frames[-2:0:-1]
    with av.open(path, "w") as output:
        stream = output.add_stream(
            "libx264", FRAME_RATE, {"preset": "veryfast"}, width=1280, height=720
        )
        for rgb in frames * CYCLE_COUNT:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        output.mux(stream.encode(None))
    return len(frames)


def measure_foreground_percent(recording: Path, seconds: float, count: int) -> float:
    with av.open(recording) as container:
        container.seek(int(seconds * av.time_base))
        frames = itertools.islice(container.decode(video=0), count)
        pixels = np.array([f.to_ndarray(format="rgb24", width=320, height=180) for f in frames])
    return 100 * float((abs(pixels - np.array([0, 255, 0])).max(-1) > 100).mean())


def get_resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def summarize_samples(samples: list[tuple[float, LiveStatus, float]]) -> dict[str, float]:
    """Reduce one interval's (time, status, resident megabytes) samples to a table row."""
    times, statuses, memory = zip(*samples, strict=True)
    return {
        "FPS": (statuses[-1].frame_count - statuses[0].frame_count) / (times[-1] - times[0]),
        "dropped": statuses[-1].dropped_count - statuses[0].dropped_count,
        "mean k": np.mean([status.downsample for status in statuses]),
        "p50 ms": np.median([status.latency_p50_ms for status in statuses]),
        "p99 ms": np.median([status.latency_p99_ms for status in statuses]),
        "worst p99": max(status.latency_p99_ms for status in statuses),
        "median MB": np.median(memory),
        "peak MB": max(memory),
    }


def main(footage: Path, minute_count: int, directory: Path) -> None:
    source, recording = directory / "in.mp4", directory / "out.mkv"
    cycle_frame_count = write_palindrome_video(footage, source)
    session = LiveSession(
        LiveOptions(str(source), str(recording), loop=True), MattingOptions(), CompositingOptions()
    )
    samples: list[tuple[float, LiveStatus, float]] = []  # of the current minute only
    rows: dict[str, dict[str, float]] = {}

    def record_status(status: LiveStatus) -> None:
        samples.append((time.monotonic(), status, get_resident_megabytes()))
        if samples[-1][0] - samples[0][0] >= INTERVAL_SECONDS:
            name = f"minute {len(rows) + 1}"
            rows[name] = summarize_samples(samples)
            print_message(f"{name}: {rows[name]['median MB']:.1f} MB resident, {status}")
            del samples[:-1]
            if len(rows) >= minute_count:
                session.stop()

    session.run(record_status)
    for index, row in enumerate(rows.values()):
        seconds = (index + 0.5) * INTERVAL_SECONDS
        row["person %"] = measure_foreground_percent(recording, seconds, cycle_frame_count)
    print_table(rows)
    if len(memory := [row["median MB"] for row in rows.values()][WARMUP_MINUTES:]) > 1:
        slope = np.polyfit(range(len(memory)), memory, 1)[0]
        print(
            f"after minute {WARMUP_MINUTES}: {min(memory):.1f} to {max(memory):.1f} MB resident, "
            f"trend {slope:+.2f} MB per minute"
        )


if __name__ == "__main__":
    configure_logging()
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]), int(sys.argv[2]), Path(name))
