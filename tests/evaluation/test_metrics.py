"""Each metric against known values, or against a reference implementation of its definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from rmvit.evaluation import metrics
from rmvit.evaluation.metrics import (
    compute_connectivity_error,
    compute_gradient_error,
    compute_iou,
    compute_mad,
    compute_mse,
)


def make_matte(rows):
    return np.array(rows, np.uint8)


def make_random_mattes(seed):
    field = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(2, 30, 40)), (0.4, 2, 2)
    )
    return (128 + 1500 * field).clip(0, 255).astype(np.uint8)


def test_mad_mse_and_iou_match_known_values():
    prediction, target = make_matte([[255, 51], [204, 0]]), make_matte([[255, 0], [0, 255]])
    assert compute_mad(prediction, target) == pytest.approx(1000 * (0.2 + 0.8 + 1) / 4)
    assert compute_mse(prediction, target) == pytest.approx(1000 * (0.04 + 0.64 + 1) / 4)
    assert compute_iou(prediction, target) == pytest.approx(100 / 3)
    assert compute_iou(0 * prediction, 0 * target) == 100


def test_connectivity_error_matches_known_value():
    """The last pixel is outside the largest region, so its level is 0: phi is 0.2 versus 0."""
    assert compute_connectivity_error(
        make_matte([[255, 255, 0, 204]]), make_matte([[255, 255, 0, 255]])
    ) == pytest.approx(2e-4)


def test_dtssd_matches_known_value():
    scorer, empty = metrics.ClipScorer(), make_matte([[0, 0, 0, 0]])
    assert scorer.score_frame(make_matte([[51, 0, 0, 0]]), empty)["dtSSD"] == 0
    assert scorer.score_frame(make_matte([[153, 0, 0, 255]]), make_matte([[0, 0, 0, 255]]))[
        "dtSSD"
    ] == pytest.approx(20)


@given(st.integers(0, 999))
def test_gradient_error_matches_reference(seed):
    y, x = np.mgrid[-4:5, -4:5]
    kernel = -x * np.exp(-(x**2 + y**2) / (2 * 1.4**2))
    kernel /= np.sqrt((kernel**2).sum())
    predicted_term, target_term = (
        np.hypot(*(ndimage.convolve(m / 255, k, mode="nearest") for k in (kernel, kernel.T)))
        for m in make_random_mattes(seed)
    )
    assert compute_gradient_error(*make_random_mattes(seed)) == pytest.approx(
        ((predicted_term - target_term) ** 2).sum() / 1000, rel=1e-4
    )


@given(st.integers(0, 999))
def test_connectivity_error_matches_reference(seed):
    prediction, target = make_random_mattes(seed) / 255
    level = np.full(prediction.shape, -1.0)
    for step in range(1, 11):
        labels, _ = ndimage.label((prediction >= step / 10) & (target >= step / 10))
        sizes = np.bincount(labels.ravel(), minlength=2)[1:]
        level[(level < 0) & (labels != sizes.argmax() + 1)] = (step - 1) / 10
    level[level < 0] = 1
    predicted_term, target_term = (
        np.where(m - level >= 0.15, 1 - (m - level), 1) for m in (prediction, target)
    )
    assert compute_connectivity_error(*make_random_mattes(seed)) == pytest.approx(
        abs(predicted_term - target_term).sum() / 1000
    )
