"""Content-aware reassembly of features (Wang et al. 2019): a learned x2 upsampler."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def create_bilinear_logits(kernel_size: int) -> Tensor:
    """Return logits, (kernel_size ** 2, 4), whose softmax approximates bilinear upsampling."""
    weights_1d = torch.full((2, kernel_size), 1e-2)
    center = kernel_size // 2
    weights_1d[:, center] = 0.75
    weights_1d[0, center - 1] = weights_1d[1, center + 1] = 0.25
    return torch.einsum("ay,bx->yxab", weights_1d, weights_1d).log().reshape(-1, 4)


def reassemble_features(x: Tensor, logits: Tensor, kernel_size: int) -> Tensor:
    """Upsample `x` by 2: each output pixel is a softmax-weighted sum of an input window.

    Pixels are the inner axis of the softmax and the sum: on CPUs, a short inner axis is several
    times slower. Training computes the same sum as a matrix product, which halves the cost of the
    backward pass.

    Args:
        x: (N, C, H, W).
        logits: (N, kernel_size ** 2 * 4, H, W).
        kernel_size: Side of the window, in input pixels.

    Returns:
        (N, C, 2H, 2W).
    """
    batch_size, channels, height, width = x.shape
    weights = logits.contiguous().reshape(batch_size, kernel_size**2, -1).softmax(1)
    padded = F.pad(x, (kernel_size // 2,) * 4, mode="replicate")
    taps = [
        padded.narrow(2, tap // kernel_size, height).narrow(3, tap % kernel_size, width)
        for tap in range(kernel_size**2)
    ]
    if x.requires_grad and channels > 1:
        kernels = weights.reshape(batch_size, kernel_size**2, 4, -1).permute(0, 3, 2, 1)
        windows = torch.stack([tap.permute(0, 2, 3, 1) for tap in taps], 3).flatten(1, 2)
        with torch.autocast(x.device.type, enabled=False):
            blocks = (kernels.to(padded.dtype) @ windows).to(x.dtype)
        rows = blocks.reshape(batch_size, height, width, 2, -1).transpose(2, 3)
        return rows.reshape(batch_size, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)
    terms = [
        weight.reshape(batch_size, 1, 4, -1) * tap.reshape(batch_size, channels, 1, -1)
        for tap, weight in zip(taps, weights.split(1, 1), strict=True)
    ]
    return F.pixel_shuffle(sum(terms[1:], terms[0]).reshape(batch_size, -1, height, width), 2)


class CARAFE(nn.Module):
    """Upsamples `values` with kernels predicted from `content`. Initialized to bilinear."""

    def __init__(
        self, channels: int, compressed_channels: int, kernel_size: int, encoder_kernel_size: int
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.compress = (
            nn.Conv2d(channels, compressed_channels, 1)
            if channels > compressed_channels
            else nn.Identity()
        )
        padding, logit_count = encoder_kernel_size // 2, 4 * kernel_size**2
        self.encoder = nn.Conv2d(compressed_channels, logit_count, encoder_kernel_size, 1, padding)
        nn.init.zeros_(self.encoder.weight)
        self.encoder.bias = nn.Parameter(create_bilinear_logits(kernel_size).flatten())

    def forward(self, values: Tensor, content: Tensor) -> Tensor:
        """Map `values` (N, C, H, W) and `content` (N, channels, H, W) to (N, C, 2H, 2W)."""
        logits = self.encoder(self.compress(content))
        return reassemble_features(values, logits, self.kernel_size).to(values.dtype)
