from pathlib import Path

import numpy as np
from support import save_image

from rmvit.datasets.foregrounds import read_rgba
from rmvit.datasets.layouts import open_dataset


def test_read_rgba_estimates_missing_foreground():
    alpha = np.tile(np.clip((40 - np.arange(64)) / 16, 0, 1), (48, 1))[..., None]
    save_image(
        "set/image/a.png", (alpha * (200, 40, 40) + (1 - alpha) * (0, 0, 255)).astype(np.uint8)
    )
    save_image("set/alpha/a.png", (255 * alpha[..., 0]).astype(np.uint8))
    (rgba,) = read_rgba(open_dataset("folder", Path("set"))[0], [0], cutout=True)
    np.testing.assert_allclose(rgba[24, 32, :3], (200, 40, 40), atol=12)
