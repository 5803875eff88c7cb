"""Measures the flicker and drift of a static scene's matte under sensor noise.

    python benchmarks/steadiness.py FOOTAGE... [--model FILE | --peer FILE]

Each scene is a video's first frame, with new Gaussian noise on every copy. Results are mean
absolute differences of alpha, x1000. Flicker is from one frame to the next. Drift is between the
mean matte of frames 20 to 39 and that of the last twenty of 5,000, for the first video.
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

import rmvit
from rmvit.benchmark.input_clips import load_frames
from rmvit.cli.console import print_table
from rmvit.core.geometry import Size, limit_size
from rmvit.core.resize import resize_image
from rmvit.evaluation.evaluator import AlphaModel
from rmvit.evaluation.rvm_baseline import RvmBaseline

NOISE_SIGMA, WINDOW_FRAME_COUNT, DRIFT_FRAME_COUNT = 3, 20, 5000
FLICKER_SIDE, DRIFT_SIDE = 1280, 384


def generate_mattes(model: AlphaModel, video_path: Path, max_side: int) -> Iterator[np.ndarray]:
    """Yield float32 (H, W) mattes, from 0 to 1, of noisy copies of the video's first frame."""
    scene = load_frames(video_path, None)[0]
    scene = resize_image(scene, limit_size(Size.from_array(scene), max_side))
    noise = np.empty(scene.shape, np.int16)
    cv2.setRNGSeed(0)
    model.reset()
    while True:
        cv2.randn(noise.reshape(len(noise), -1), 0, NOISE_SIGMA)
        yield model.alpha(cv2.add(scene, noise, dtype=cv2.CV_8U)) / np.float32(255)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("footage", nargs="+", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--peer", type=Path)
    arguments = parser.parse_args()
    model = RvmBaseline(arguments.peer) if arguments.peer else rmvit.Matter(arguments.model)
    results = {}
    for video_path in arguments.footage:
        mattes = list(
            islice(
                generate_mattes(model, video_path, FLICKER_SIDE),
                WINDOW_FRAME_COUNT,
                2 * WINDOW_FRAME_COUNT,
            )
        )
        results[f"flicker, {video_path.name}"] = abs(np.diff(mattes, axis=0)).mean()
    stream = generate_mattes(model, arguments.footage[0], DRIFT_SIDE)
    early, late = (
        np.mean(list(islice(stream, skip_count, skip_count + WINDOW_FRAME_COUNT)), 0)
        for skip_count in (WINDOW_FRAME_COUNT, DRIFT_FRAME_COUNT - 3 * WINDOW_FRAME_COUNT)
    )
    results["drift"] = abs(late - early).mean()
    print_table({name: {"x1000": 1000 * float(value)} for name, value in results.items()})


if __name__ == "__main__":
    main()
