import cv2
import numpy as np
import pytest
from support import make_quadrants

import rmvit
from rmvit.matting.contrast import stretch_contrast


@pytest.mark.parametrize("image", [make_quadrants(), np.zeros((8, 8, 3), np.uint8)])
def test_full_range_and_blank_frames_are_unchanged(image):
    assert stretch_contrast(image) is image


@pytest.mark.parametrize("level", [0, 255])
def test_person_is_opaque_throughout_fade(sample_frames, level):
    image = cv2.resize(sample_frames[0], (384, 216), interpolation=cv2.INTER_AREA)
    matter = rmvit.Matter(device="cpu", threads=1)
    is_person = matter.alpha(image) == 255
    matter.reset()
    fade = [(level + (image - float(level)) * step / 25).round().astype("u1") for step in range(5)]
    alphas = [matter.alpha(frame) for frame in fade]
    assert min(alpha[is_person].mean() for alpha in alphas[1:]) > 245
