"""Convolutional block attention module (Woo et al. 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

INITIAL_GATE_LOGIT = 2.0  # of both gates, for any input


class CBAM(nn.Module):
    """Applies channel attention, then spatial attention, to an (N, C, H, W) feature map."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden_channels = max(4, channels // 16)
        self.reduce = nn.Conv2d(channels, hidden_channels, 1)
        self.expand = nn.Conv2d(hidden_channels, channels, 1)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)
        # `expand` runs twice and its results are summed.
        for conv, call_count in ((self.expand, 2), (self.spatial, 1)):
            assert conv.bias is not None
            nn.init.zeros_(conv.weight)
            nn.init.constant_(conv.bias, INITIAL_GATE_LOGIT / call_count)

    def forward(self, x: Tensor) -> Tensor:
        # On CPUs, pooling and a 1x1 convolution are several times faster than `mean` and `amax`.
        max_pooled = F.adaptive_max_pool2d(x, 1) if x.is_cpu else x.amax((2, 3), keepdim=True)
        average_logits, max_logits = (
            self.expand(self.reduce(pooled).relu())
            for pooled in (F.adaptive_avg_pool2d(x, 1), max_pooled)
        )
        x = x * (average_logits + max_logits).sigmoid()
        mean_kernel = x.new_full((1, self.reduce.in_channels, 1, 1), 1 / self.reduce.in_channels)
        descriptor = torch.cat([F.conv2d(x, mean_kernel), x.max(1, keepdim=True).values], 1)
        return x * self.spatial(descriptor).sigmoid()
