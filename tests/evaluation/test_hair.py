import cv2
import numpy as np

from rmvit.evaluation.hair import add_hair_strands


def test_add_hair_strands_adds_soft_alpha_in_the_persons_color():
    alpha = cv2.circle(np.zeros((300, 300), np.uint8), (150, 150), 70, 255, -1)
    foreground = np.where(alpha[..., None], (100, 0, 0), (0, 255, 0)).astype(np.uint8)
    new_foreground, new_alpha = add_hair_strands(foreground, alpha, np.random.default_rng(0))
    is_strand = new_alpha > alpha
    assert (new_alpha >= alpha).all() and np.count_nonzero(is_strand & (new_alpha < 255)) > 100
    assert new_foreground[is_strand, 0].min() >= 79 and new_foreground[is_strand, 1].max() == 0
    np.testing.assert_array_equal(new_foreground[alpha > 0], foreground[alpha > 0])
    assert not add_hair_strands(foreground, 0 * alpha, np.random.default_rng(0))[1].any()
