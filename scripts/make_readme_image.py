"""Renders the README's image: the sample's first frame, its matte and two composites."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import rmvit
from rmvit.benchmark.input_clips import SAMPLE_VIDEO_PATH, load_frames
from rmvit.core.contact_sheet import write_contact_sheet

with tempfile.TemporaryDirectory() as temporary_directory:
    directory = Path(temporary_directory)
    rmvit.convert(SAMPLE_VIDEO_PATH, directory / "blur.png", end=0.01, background="blur", blur=2)
    rmvit.convert(
        SAMPLE_VIDEO_PATH,
        directory / "new.png",
        end=0.01,
        background="teal",
        matte=directory / "a.png",
    )
    outputs = [np.asarray(Image.open(directory / f"{name}.png")) for name in ("a", "new", "blur")]
row = [load_frames(SAMPLE_VIDEO_PATH, None)[0], *outputs]
write_contact_sheet(Path(__file__).parents[1] / "docs/before-after.jpg", [row], height=320)
