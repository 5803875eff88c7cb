"""Inverted residual block (Howard et al. 2019, Searching for MobileNetV3)."""

from torch import Tensor, nn
from torch.nn import functional as F

from rmvit.model.layers import ConvNorm
from rmvit.weights.architecture import InvertedResidualSpec


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int, hidden_channels: int) -> None:
        super().__init__()
        self.reduce = nn.Conv2d(channels, hidden_channels, 1)
        self.expand = nn.Conv2d(hidden_channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x * F.hardsigmoid(self.expand(self.reduce(F.adaptive_avg_pool2d(x, 1)).relu()))


class InvertedResidual(nn.Module):
    def __init__(self, in_channels: int, spec: InvertedResidualSpec) -> None:
        super().__init__()
        activation = {"relu": nn.ReLU, "hardswish": nn.Hardswish}[spec.activation]
        width = spec.expand
        self.expand = (
            ConvNorm(in_channels, width, 1, activation) if width != in_channels else nn.Identity()
        )
        self.depthwise = ConvNorm(width, width, spec.kernel, activation, spec.stride, groups=width)
        self.excite = SqueezeExcite(width, spec.squeeze) if spec.squeeze else nn.Identity()
        self.project = ConvNorm(width, spec.out)
        self.has_residual = spec.stride == 1 and in_channels == spec.out

    def forward(self, x: Tensor) -> Tensor:
        y = self.project(self.excite(self.depthwise(self.expand(x))))
        return x + y if self.has_residual else y
