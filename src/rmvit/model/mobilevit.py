"""MobileViTv3 block (Wadekar and Chaurasia 2022) with separable self-attention (Mehta and
Rastegari 2022).

Tokens are channels-last, (N, 4, patches, width), so each 1x1 convolution is one matrix product.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rmvit.model.layers import ConvNorm, crop_like, pad_to_multiple
from rmvit.weights.architecture import MobileViTSpec


class TokenNorm(nn.Module):
    """Group norm with one group: statistics over all of a frame's tokens and channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        centered = x - x.mean((1, 2, 3), keepdim=True)
        variance = (centered * centered).mean((1, 2, 3), keepdim=True)
        return centered * (torch.rsqrt(variance + 1e-5) * self.weight) + self.bias


class SeparableAttention(nn.Module):
    """Attention in linear time: one context vector for each position in the patch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        weights = self.score(x).transpose(2, 3).softmax(-1)
        # The weights sum to one, so the key of the weighted mean is the weighted mean of the keys.
        context = self.key(weights @ x)
        return self.out(self.value(x).relu() * context)


class TransformerUnit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = nn.Sequential(TokenNorm(width), SeparableAttention(width))
        self.feed_forward = nn.Sequential(
            TokenNorm(width), nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(x)
        return x + self.feed_forward(x)


class MobileViT(nn.Module):
    """Initialized to the identity, which preserves a pretrained backbone's features."""

    def __init__(self, channels: int, spec: MobileViTSpec) -> None:
        super().__init__()
        self.local = nn.Sequential(
            ConvNorm(channels, channels, 3, nn.SiLU, groups=channels),
            nn.Conv2d(channels, spec.width, 1, bias=False),
        )
        self.units = nn.Sequential(
            *(TransformerUnit(spec.width) for _ in range(spec.depth)), TokenNorm(spec.width)
        )
        self.fuse = ConvNorm(2 * spec.width, channels)
        nn.init.zeros_(self.fuse.norm.weight)

    def forward(self, x: Tensor) -> Tensor:
        local = self.local(x)
        patches = F.pixel_unshuffle(pad_to_multiple(local, 2), 2)
        batch_size, _, row_count, column_count = patches.shape
        tokens = patches.reshape(batch_size, -1, 4, row_count * column_count).permute(0, 2, 3, 1)
        if tokens.dtype == torch.float16:  # values reach the thousands: the variance overflows
            tokens = tokens.float()
        patches = (
            self.units(tokens).permute(0, 3, 1, 2).reshape(batch_size, -1, row_count, column_count)
        )
        attended = crop_like(F.pixel_shuffle(patches, 2), local)
        attended = attended.contiguous(memory_format=torch.channels_last)
        return x + self.fuse(torch.cat([local, attended.to(local.dtype)], 1))
