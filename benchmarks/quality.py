"""Measures the quality loss of the default encoder settings and of the CPU back end's precision.

    python benchmarks/quality.py FOOTAGE [PEOPLE]

FOOTAGE is 8-bit video with even sides. PEOPLE is a labeled image dataset; scoring it needs torch.
"""

import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

import rmvit
from rmvit.cli.console import print_table
from rmvit.conversion.converter import Converter
from rmvit.core.options import (
    BUNDLED_WEIGHTS_PATH,
    CompositingOptions,
    ConversionOptions,
    InputOptions,
)
from rmvit.core.thread_allocation import get_cpu_count
from rmvit.datasets.layouts import open_dataset
from rmvit.evaluation.evaluator import create_model_predictor, evaluate_clips
from rmvit.media import formats
from rmvit.pipeline.stages import run_pipeline

DURATION_SECONDS = 4


def measure_encoding_loss(input_path: Path, background: str) -> dict[str, float]:
    """Return luma PSNR against the raw composite, and size relative to x264 veryfast at CRF 18."""
    options = ConversionOptions(
        input=InputOptions(end=DURATION_SECONDS),
        compositing=CompositingOptions(background=background),
    )
    converter = Converter(options, lambda: False, image_count=0)
    estimator = converter.create_estimator(is_still=False)
    source, squared_errors, reference_bytes = converter.open_input(input_path), [], 0
    color_format = formats.OUTPUT_FORMATS["mp4"].select_color_format(source.color_format)
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = source.size
    encoder.framerate, encoder.time_base = source.frame_rate, 1 / Fraction(source.frame_rate)
    encoder.pix_fmt, encoder.options = "yuv420p", {"preset": "veryfast", "crf": "18"}
    with tempfile.TemporaryDirectory() as directory:
        rmvit.convert(
            input_path,
            output := Path(directory, "out.mp4"),
            background=background,
            end=DURATION_SECONDS,
        )
        with av.open(output) as container:
            output_bytes = sum(packet.size for packet in container.demux(video=0))
        with (
            av.open(output) as container,
            converter.compositor_factory.open_compositor(
                source.size, color_format, False, estimator.blender
            ) as compositor,
            run_pipeline(
                source.read_frames(color_format, True), estimator, compositor, 0
            ) as frames,
        ):
            for index, (frame, decoded) in enumerate(
                zip(frames, container.decode(video=0), strict=True)
            ):
                luma = frame.planes[0][..., 0]
                squared_errors.append(
                    cv2.norm(luma, decoded.to_ndarray()[: len(luma)], cv2.NORM_L2SQR) / luma.size
                )
                planes = np.concatenate([plane.ravel() for plane in frame.planes])
                video_frame = av.VideoFrame.from_ndarray(
                    planes.reshape(-1, luma.shape[1]), "yuv420p"
                )
                video_frame.pts = index
                reference_bytes += sum(packet.size for packet in encoder.encode(video_frame))
    reference_bytes += sum(packet.size for packet in encoder.encode(None))
    return {
        "luma PSNR": 10 * np.log10(255**2 / np.mean(squared_errors)),
        "x bytes": output_bytes / reference_bytes,
    }


def measure_precision_loss(dataset_root: Path) -> dict[str, dict[str, float]]:
    """Return IoU and MAD of the same `Matter`, with its network in OpenVINO and in fp32 PyTorch."""
    import torch

    from rmvit.backends.torch_backend import TorchBackend
    from rmvit.weights.weights_file import Weights

    matters = {"OpenVINO": rmvit.Matter(device="cpu"), "PyTorch": rmvit.Matter(device="cpu")}
    fp32_backend = TorchBackend(
        Weights.read(BUNDLED_WEIGHTS_PATH), "cpu", get_cpu_count(), torch.float32
    )
    estimator = matters["PyTorch"]._estimator
    estimator._backend, estimator.blender = fp32_backend, fp32_backend.create_blender()
    rows = {}
    for name, matter in matters.items():
        summary = evaluate_clips(
            open_dataset("folder", dataset_root), create_model_predictor(matter)
        ).summarize()
        for group, scores in (summary["groups"] | summary["overall"]).items():
            rows[f"{group}, {name}"] = {key: scores[key] for key in ("IoU", "MAD")}
    return dict(sorted(rows.items()))


if __name__ == "__main__":
    print_table(
        {
            background: measure_encoding_loss(Path(sys.argv[1]), background)
            for background in ("green", "blur")
        }
    )
    if sys.argv[2:]:
        print_table(measure_precision_loss(Path(sys.argv[2])))
