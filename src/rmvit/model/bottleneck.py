"""The bottleneck: LR-ASPP (Howard et al. 2019) at stride 32, a stride-16 skip, and a ConvGRU."""

from torch import Tensor, nn
from torch.nn import functional as F

from rmvit.model.conv_gru import ConvGRU
from rmvit.model.layers import ConvNorm, crop_like, upsample_2x


class Bottleneck(nn.Module):
    def __init__(self, in_channels: int, skip_channels: int, width: int, out_channels: int) -> None:
        super().__init__()
        self.reduce = ConvNorm(in_channels, width, 1, nn.ReLU)
        self.gate = nn.Conv2d(in_channels, width, 1)
        self.lateral = ConvNorm(skip_channels, width)
        self.gru = ConvGRU(width)
        self.project = ConvNorm(width, out_channels)

    def forward(self, x: Tensor, skip: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Map `x` (stride 32) and `skip` (stride 16) to stride-8 features and the next state."""
        context = self.reduce(x) * self.gate(F.adaptive_avg_pool2d(x, 1)).sigmoid()
        fused = self.lateral(skip) + crop_like(upsample_2x(context), skip)
        x, state = self.gru(fused.relu(), state)
        return upsample_2x(self.project(x)), state
