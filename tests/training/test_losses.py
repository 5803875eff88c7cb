import numpy as np
import pytest
import torch
from scipy import ndimage

from rmvit.model.network import Prediction
from rmvit.training.losses import (
    compute_coherence_loss,
    compute_edge_loss,
    compute_laplacian_loss,
    compute_loss_terms,
)
from rmvit.training.recipe import Loss


def test_laplacian_loss_matches_reference():
    prediction, target = np.random.default_rng(0).random((2, 64, 48))
    kernel = np.outer(*[[1, 4, 6, 4, 1]] * 2) / 256

    def build_pyramid(level):
        for _ in range(5):
            next_level, upsampled = (
                ndimage.convolve(level, kernel, mode="mirror")[::2, ::2],
                0 * level,
            )
            upsampled[::2, ::2] = 4 * next_level
            yield level - ndimage.convolve(upsampled, kernel, mode="mirror")
            level = next_level

    pairs = enumerate(zip(build_pyramid(prediction), build_pyramid(target), strict=True))
    expected = sum(
        2**depth * abs(predicted_level - target_level).mean()
        for depth, (predicted_level, target_level) in pairs
    )
    assert compute_laplacian_loss(
        torch.tensor(prediction - target)[None, None, None]
    ) == pytest.approx(expected)


def test_coherence_loss_ignores_constant_error():
    assert compute_coherence_loss(torch.tensor([0.3, 0.3, 0.3])) == 0
    assert compute_coherence_loss(torch.tensor([0.0, 0.2, 0.2])) == pytest.approx(0.02)


def test_edge_loss_counts_only_errors_near_edges():
    target = (torch.arange(128) < 64).float().expand(1, 1, 1, 32, 128)

    def compute_loss(flipped_columns):
        logit = 40 * target - 20
        logit[..., flipped_columns] *= -1
        return compute_edge_loss(logit, target)

    assert compute_loss(slice(60, 64)) > 0.1 and compute_loss(slice(4, 8)) < 1e-6


def test_distillation_without_features_is_a_differentiable_zero():
    alpha = torch.ones(1, 1, 1, 8, 8, requires_grad=True)
    prediction = Prediction(alpha, alpha, alpha, [], (alpha, alpha))
    weights = Loss(0, 0, 0, distillation=1)
    (term,) = compute_loss_terms(prediction, torch.zeros_like(alpha), "matting", weights).values()
    term.backward()
    assert term == 0 and not alpha.grad.any()
