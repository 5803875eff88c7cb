"""Layers and tensor operations shared by several blocks."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ConvNorm(nn.Module):
    """A same-padded convolution, batch norm and an optional activation."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 1,
        activation: type[nn.Module] = nn.Identity,
        stride: int = 1,
        groups: int = 1,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            kernel_size // 2,
            groups=groups,
            bias=False,
        )
        self.norm = nn.BatchNorm2d(out_channels)
        self.activation = activation()
        # On CPUs, these kernels' gradients take ten times as long in bf16 as in fp32.
        self.is_slow_in_bf16 = groups > 1 and (kernel_size > 3 or stride > 1)

    def forward(self, x: Tensor) -> Tensor:
        weight, bias, norm = self.conv.weight, self.conv.bias, self.norm
        # With frozen statistics, train the norm folded: it is faster and rounds as inference does.
        is_folded = weight.requires_grad and not norm.training
        if is_folded:
            scale = norm.weight * (norm.get_buffer("running_var") + norm.eps).rsqrt()
            weight = weight * scale[:, None, None, None]
            bias = norm.bias - norm.get_buffer("running_mean") * scale
        if self.is_slow_in_bf16 and x.is_cpu and x.requires_grad:
            with torch.autocast("cpu", enabled=False):
                x = self.conv._conv_forward(x.float(), weight, bias).to(x.dtype)
        else:
            x = self.conv._conv_forward(x, weight, bias)
        return self.activation(x if is_folded else norm(x))


def pad_to_multiple(x: Tensor, multiple: int) -> Tensor:
    """Replicate the last row and column until height and width are multiples of `multiple`."""
    height, width = x.shape[-2:]
    row_padding = (height + multiple - 1) // multiple * multiple - height
    column_padding = (width + multiple - 1) // multiple * multiple - width
    return F.pad(x, (0, column_padding, 0, row_padding), mode="replicate")


def crop_like(x: Tensor, reference: Tensor) -> Tensor:
    """Crop the bottom and right of `x` to the height and width of `reference`."""
    return x.narrow(-2, 0, reference.shape[-2]).narrow(-1, 0, reference.shape[-1])


def upsample_2x(x: Tensor) -> Tensor:
    """Upsample (N, C, H, W) bilinearly to (N, C, 2H, 2W)."""
    return F.interpolate(x, scale_factor=2.0, mode="bilinear")
