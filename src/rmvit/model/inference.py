"""Batch-norm folding and precision selection for inference."""

import torch
from torch import nn

from rmvit.model.layers import ConvNorm
from rmvit.model.mobilevit import MobileViT
from rmvit.model.network import RMViT
from rmvit.model.serialization import load_network
from rmvit.weights.weights_file import Weights


def load_inference_network(weights: Weights, dtype: torch.dtype) -> RMViT:
    """Load a frozen network with each batch norm folded into its convolution.

    Parameters are cast to `dtype`, except the transformer units', which overflow float16.
    """
    network = load_network(weights)
    for layer in list(network.modules()):
        if isinstance(layer, ConvNorm):
            layer.conv = nn.utils.fuse_conv_bn_eval(layer.conv, layer.norm)
            layer.norm = nn.Identity()  # type: ignore[assignment]
    for block in network.to(dtype).modules():
        if isinstance(block, MobileViT):
            block.units.float()
    return network.requires_grad_(False)
