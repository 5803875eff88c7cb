"""SOAP (Vyas et al. 2024): AdamW, run in the eigenbasis of each weight matrix's gradients."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

FIRST_MOMENT_DECAY, SECOND_MOMENT_DECAY, COVARIANCE_DECAY = 0.95, 0.99, 0.97
COVARIANCE_INTERVAL, BASIS_INTERVAL = 3, 60  # steps between updates
MAX_BASIS_SIZE = 700  # a longer axis is not rotated: its eigendecomposition is too expensive

type State = dict[str, Tensor]


def _select_axes(parameter: Tensor) -> list[int]:
    """Return the axes (0 or 1) that get a basis. Depthwise rows are independent filters."""
    row_count, column_count = len(parameter), parameter[0].numel()
    is_depthwise = parameter.ndim == 4 and parameter.shape[1] == 1
    is_eligible = column_count > 1 and not is_depthwise, True
    return [
        axis
        for axis, size in enumerate((row_count, column_count))
        if is_eligible[axis] and 1 < size <= MAX_BASIS_SIZE
    ]


def _create_state(gradient: Tensor, axes: list[int]) -> State:
    state = {name: torch.zeros_like(gradient) for name in ("first", "second")}
    for axis in axes:
        state[f"basis{axis}"] = torch.eye(gradient.shape[axis], device=gradient.device)
        state[f"covariance{axis}"] = torch.zeros_like(state[f"basis{axis}"])
    return state | {"step": torch.zeros((), dtype=torch.long)}


def _transform_axis(axis: int, transform: Tensor, matrix: Tensor) -> Tensor:
    return matrix @ transform.T if axis else transform @ matrix


def _update_basis(state: State, axis: int) -> None:
    """Set the basis to the covariance's eigenvectors, and transform the moments into it."""
    covariance, old_basis = state[f"covariance{axis}"].double(), state[f"basis{axis}"]
    # Dead channels give repeated eigenvalues of zero, on which the solver may not converge.
    covariance /= covariance.trace() + 1e-30
    covariance.diagonal().add_(1e-12)
    state[f"basis{axis}"] = torch.linalg.eigh(covariance).eigenvectors.float().contiguous()
    transform = state[f"basis{axis}"].T @ old_basis
    state["first"] = _transform_axis(axis, transform, state["first"])
    state["second"] = _transform_axis(axis, transform.square(), state["second"])


def _compute_direction(gradient: Tensor, state: State, axes: list[int]) -> Tensor:
    state["step"] = state["step"].cpu() + 1  # on the CPU, to avoid a GPU synchronization
    step, rotated = int(state["step"]), gradient
    for axis in axes:
        if step % COVARIANCE_INTERVAL == 0:
            vectors = gradient.T if axis else gradient
            state[f"covariance{axis}"].addmm_(vectors, vectors.T, beta=COVARIANCE_DECAY)
        if step % BASIS_INTERVAL == BASIS_INTERVAL // 2:
            _update_basis(state, axis)
        rotated = _transform_axis(axis, state[f"basis{axis}"].T, rotated)
    first_moment = state["first"].lerp_(rotated, 1 - FIRST_MOMENT_DECAY)
    second_moment = state["second"].lerp_(rotated.square(), 1 - SECOND_MOMENT_DECAY)
    denominator = (second_moment / (1 - SECOND_MOMENT_DECAY**step)).sqrt_().add_(1e-8)
    direction = first_moment / denominator.mul_(1 - FIRST_MOMENT_DECAY**step)
    for axis in axes:
        direction = _transform_axis(axis, state[f"basis{axis}"], direction)
    return direction


class SOAP(torch.optim.Optimizer):
    """Every parameter group must set `weight_decay`, and `lr` before the first step."""

    def __init__(self, groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in (p for p in group["params"] if p.grad is not None):
                gradient, axes = parameter.grad.reshape(len(parameter), -1), _select_axes(parameter)
                if not (state := self.state[parameter]):
                    state.update(_create_state(gradient, axes))
                direction = _compute_direction(gradient, state, axes).reshape(parameter.shape)
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(direction, alpha=group["lr"])
