from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from support import write_labeled_dataset

from rmvit.training import soap
from rmvit.training.loop import CHECKPOINT_FILENAME, run_training
from rmvit.training.recipe import read_recipe
from rmvit.weights.tensor_file import read_tensor_file

TINY_RECIPE = read_recipe("tiny")


def create_adamw(groups):
    return torch.optim.AdamW(groups, betas=(soap.FIRST_MOMENT_DECAY, soap.SECOND_MOMENT_DECAY))


def fit_convolution(create_optimizer, steps, shape=(6, 3, 2, 2)):
    """Fit a convolution to strongly correlated inputs. Return its weights and final error."""
    torch.manual_seed(0)
    weight = torch.zeros(shape).contiguous(memory_format=torch.channels_last).requires_grad_()
    width = weight[0].numel()
    mixing = torch.logspace(0, -2, width)[:, None] * torch.linalg.qr(torch.randn(width, width)).Q
    target, optimizer = (
        torch.randn(shape),
        create_optimizer([{"params": [weight], "weight_decay": 1e-3}]),
    )
    for step in range(steps):
        optimizer.zero_grad()
        error = (torch.randn(32, width) @ mixing @ (weight - target).flatten(1).T).square().mean()
        error.backward()
        optimizer.param_groups[0]["lr"] = 0.05 * (1 - step / steps)
        optimizer.step()
    return weight, error.item()


def test_soap_equals_adamw_before_first_basis_update():
    steps = soap.BASIS_INTERVAL // 2 - 1
    torch.testing.assert_close(
        fit_convolution(soap.SOAP, steps)[0], fit_convolution(create_adamw, steps)[0]
    )


@pytest.mark.parametrize("shape", [(6, 3, 2, 2), (6, 1, 3, 3)])
def test_soap_outperforms_adamw_on_correlated_inputs(shape):
    assert (
        fit_convolution(soap.SOAP, 1500, shape)[1]
        < fit_convolution(create_adamw, 1500, shape)[1] / 100
    )


def test_zero_gradient_leaves_parameter_unchanged():
    weight = torch.ones(4, 5, requires_grad=True)
    weight.grad = torch.zeros(4, 5)
    optimizer = soap.SOAP([{"params": [weight], "weight_decay": 0, "lr": 1}])
    for _ in range(soap.BASIS_INTERVAL):
        optimizer.step()
    assert (weight == 1).all()


def test_soap_run_resumes_exactly_and_allows_optimizer_change(monkeypatch):
    def run_recipe(run_directory, optimizer, minutes=None):
        recipe = replace(
            TINY_RECIPE, optimiser=optimizer, stage=(replace(TINY_RECIPE.stage[0], steps=4),)
        )
        run_training(recipe, Path("set"), Path(run_directory), device="cpu", minutes=minutes)
        return read_tensor_file(Path(run_directory, CHECKPOINT_FILENAME), "checkpoint")[0]

    for name, value in {
        "COVARIANCE_INTERVAL": 1,
        "BASIS_INTERVAL": 2,
        "MAX_BASIS_SIZE": 64,
    }.items():
        monkeypatch.setattr(soap, name, value)
    write_labeled_dataset("set", 12)
    for run_directory, first_optimizer in ("resumed", "soap"), ("changed", "adamw"):
        run_recipe(run_directory, first_optimizer, minutes=0)
    uninterrupted, resumed, changed = (
        run_recipe(run_directory, "soap")
        for run_directory in ("uninterrupted", "resumed", "changed")
    )
    assert [
        name for name in uninterrupted if not np.array_equal(uninterrupted[name], resumed[name])
    ] == []
    assert changed.keys() == uninterrupted.keys() and any("basis" in name for name in uninterrupted)
