"""Convolutional GRU (Ballas et al. 2016), applied to half of the channels."""

import torch
from torch import Tensor, nn


class ConvGRU(nn.Module):
    """The first half of the channels passes through; the second is replaced by the state."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gates = nn.Conv2d(channels, channels, 3, padding=1)
        self.candidate = nn.Conv2d(channels, channels // 2, 3, padding=1)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Map `x` (T * B, C, H, W) and `state` (B, C / 2, H, W) to the output and next state."""
        bypass, recurrent_input = x.chunk(2, 1)
        state = state.to(x.dtype)
        states = []
        for frame in recurrent_input.split(state.shape[0]):
            reset, update = self.gates(torch.cat([frame, state], 1)).sigmoid().chunk(2, 1)
            candidate = self.candidate(torch.cat([frame, reset * state], 1)).tanh()
            state = state + update * (candidate - state)
            states.append(state)
        return torch.cat([bypass, torch.cat(states)], 1), state
