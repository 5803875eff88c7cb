"""The hybrid encoder of inverted-residual and MobileViT blocks (the paper's section 3.1)."""

from torch import Tensor, nn

from rmvit.model.inverted_residual import InvertedResidual
from rmvit.model.layers import ConvNorm
from rmvit.model.mobilevit import MobileViT
from rmvit.weights.architecture import Architecture, InvertedResidualSpec, MobileViTSpec


class Encoder(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        channels = architecture.stem
        stages: list[list[nn.Module]] = [[] for _ in architecture.stages]
        stages[0].append(ConvNorm(3, channels, 3, nn.Hardswish, stride=2))
        self.channels: list[int] = []  # output channels of each stage
        for blocks, specs in zip(stages, architecture.stages, strict=True):
            for spec in specs:
                if isinstance(spec, InvertedResidualSpec):
                    blocks.append(InvertedResidual(channels, spec))
                    channels = spec.out
                elif isinstance(spec, MobileViTSpec) and architecture.mobilevit:
                    blocks.append(MobileViT(channels, spec))
            self.channels.append(channels)
        stages[-1].append(ConvNorm(channels, architecture.top, 1, nn.Hardswish))
        self.channels[-1] = architecture.top
        self.stages = nn.ModuleList(nn.Sequential(*blocks) for blocks in stages)

    def forward(self, x: Tensor) -> list[Tensor]:
        """Map normalized RGB (N, 3, H, W) to feature maps at strides 2, 4, 8, 16 and 32."""
        features = []
        for stage in self.stages:
            x = stage(x)
            features.append(x)
        return features
