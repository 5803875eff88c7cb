import numpy as np
import pytest
import torch

from rmvit.core.geometry import Size, scale_size
from rmvit.core.resize import resize_image
from rmvit.model.resize import downsample_images

SOURCE_SIZE = Size(271, 480)


@pytest.mark.parametrize(
    "size",
    [
        *(scale_size(SOURCE_SIZE, factor) for factor in (1, 0.75, 0.5, 0.4, 0.25, 0.125, 0.01)),
        Size(200, 30),  # the axes need different numbers of steps
        Size(1, 1),
    ],
    ids=str,
)
def test_downsample_images_matches_resize_image(size):
    image = np.random.default_rng(0).random((*SOURCE_SIZE, 3), np.float32)
    (actual,) = downsample_images(torch.tensor(image).permute(2, 0, 1)[None], size)
    np.testing.assert_allclose(actual.permute(1, 2, 0), resize_image(image, size), atol=1e-4)
