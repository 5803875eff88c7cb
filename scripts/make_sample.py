"""Generates the bundled sample: a slow pan over NASA's public-domain portrait of Eileen Collins.

Requires scikit-image, which includes the portrait.
"""

from pathlib import Path

import av
import cv2
import numpy as np
from skimage import data

OUTPUT_PATH = Path(__file__).parents[1] / "src/rmvit/assets/sample.mp4"
FRAME_COUNT, FRAME_SIDE = 50, 480

portrait = data.astronaut()
with av.open(OUTPUT_PATH, "w") as output:
    stream = output.add_stream("libx264", 25, {"crf": "20"}, width=FRAME_SIDE, height=FRAME_SIDE)
    for index in range(FRAME_COUNT):
        x = (len(portrait) - FRAME_SIDE) * (1 - np.cos(2 * np.pi * index / FRAME_COUNT)) / 2
        translation = np.array([[1, 0, -x], [0, 1, 0]])
        rgb = cv2.warpAffine(
            portrait, translation, (FRAME_SIDE, FRAME_SIDE), flags=cv2.INTER_LANCZOS4
        )
        output.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
    output.mux(stream.encode(None))
