"""A decoder block (the paper's section 3.2): CBAM on the skip, convolution, ConvGRU, CARAFE."""

import torch
from torch import Tensor, nn

from rmvit.model.carafe import CARAFE
from rmvit.model.cbam import CBAM
from rmvit.model.conv_gru import ConvGRU
from rmvit.model.layers import ConvNorm, upsample_2x
from rmvit.weights.architecture import Architecture


class DecoderBlock(nn.Module):
    """A 1x1 convolution projects to `out_channels` before CARAFE, whose cost scales with them."""

    def __init__(
        self,
        in_channels: int,
        skip_channels: int,
        width: int,
        out_channels: int,
        carafe_encoder_kernel_size: int,
        architecture: Architecture,
    ) -> None:
        super().__init__()
        self.attend = CBAM(skip_channels) if architecture.cbam else nn.Identity()
        self.join = ConvNorm(in_channels + skip_channels, width, 3, nn.ReLU)
        self.gru = ConvGRU(width)
        self.project = nn.Conv2d(width, out_channels, 1)
        self.upsample = (
            CARAFE(
                width,
                architecture.carafe_compressed,
                architecture.carafe_window,
                carafe_encoder_kernel_size,
            )
            if architecture.carafe
            else None
        )

    def forward(self, x: Tensor, skip: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the 2x upsampled output, the features before upsampling, and the next state."""
        features, state = self.gru(self.join(torch.cat([x, self.attend(skip)], 1)), state)
        values = self.project(features)
        upsampled = self.upsample(values, features) if self.upsample else upsample_2x(values)
        return upsampled, features, state
