"""Parameter and multiply-accumulate (MAC) counts."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from rmvit.core.geometry import Size
from rmvit.model.network import RMViT


def count_parameters(network: RMViT) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_multiply_accumulates(network: RMViT, size: Size) -> int:
    """Count the MACs of convolutions and matrix products for one network input of `size`."""
    meta_network = RMViT(network.architecture).eval().requires_grad_(False).to("meta")
    with FlopCounterMode(display=False) as counter:
        meta_network(torch.empty(1, 1, 3, *size, device="meta"))
    return counter.get_total_flops() // 2
