"""Times the studio's camera: the server's time per frame, and the page's own FPS and latency.

    python benchmarks/studio.py FOOTAGE

The footage simulates a 720p camera, with a blurred background. Requires Playwright and Chromium.
"""

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from rmvit.benchmark.input_clips import load_frames
from rmvit.benchmark.timing import create_frame_timer, time_interleaved
from rmvit.cli.console import print_table
from rmvit.core.geometry import Size
from rmvit.core.image_codec import encode_image
from rmvit.core.options import CompositingOptions, MattingOptions
from rmvit.studio.preview import PreviewRenderer

SAMPLE_COUNT = 10


def measure_server(jpegs: list[bytes]) -> dict[str, float]:
    renderer = PreviewRenderer(MattingOptions())
    renderer.set_options(CompositingOptions(background="blur"))
    timer = create_frame_timer(lambda jpeg: renderer.render_camera_frame(jpeg, False), jpegs)
    row = time_interleaved({"": timer}, 100)[""]
    return {"FPS": row["FPS"], "ms": row["p50 ms"]}


def measure_page(camera_video: Path) -> dict[str, float]:
    command = [sys.executable, "-m", "rmvit", "studio", "--port", "0", "--no-browser"]
    flags = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={camera_video}",
    ]
    with (
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as studio,
        sync_playwright() as playwright,
    ):
        try:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=flags
            )
            page = browser.new_context(permissions=["camera"]).new_page()
            page.goto(re.search(r"http://[\d.:]+", studio.stdout.readline())[0])
            page.get_by_role("button", name="Start camera").click()
            page.wait_for_timeout(5000)
            readings = []
            for _ in range(SAMPLE_COUNT):
                page.wait_for_timeout(1000)
                readings.append(
                    map(int, re.findall(r"\d+", page.locator("#camera-status").inner_text()))
                )
        finally:
            studio.terminate()
    return dict(
        zip(("FPS", "ms"), map(statistics.median, zip(*readings, strict=True)), strict=True)
    )


if __name__ == "__main__":
    jpegs = [
        encode_image(rgb, ".jpg", 90) for rgb in load_frames(Path(sys.argv[1]), Size(720, 1280))
    ]
    with tempfile.TemporaryDirectory() as name:
        (camera_video := Path(name, "camera.mjpeg")).write_bytes(b"".join(jpegs + jpegs[-2:0:-1]))
        print_table({"server alone": measure_server(jpegs), "page": measure_page(camera_video)})
