"""Helpers for comparing each block with a naive float64 reference implementation."""

import itertools

import torch


def randomize_parameters(block):
    """Blocks are initialized to the identity, which would hide errors."""
    for parameter in block.parameters():
        parameter.normal_(0, 0.3)
    return block.double().eval()


def make_noise(*shape):
    return torch.randn(shape, dtype=torch.float64)


def iterate_pixels(x):
    """Yield (row, column) over the last two axes."""
    return itertools.product(*map(range, x.shape[-2:]))
