"""The matting and segmentation heads."""

from torch import Tensor, nn
from torch.nn import functional as F

from rmvit.model.layers import upsample_2x

SIGMOID_MARGIN = 0.03  # extends the sigmoid's range past 0 and 1, so that alpha reaches both


class MattingHead(nn.Module):
    """Adds a full-resolution residual, computed from the frame, to the decoder's logit.

    Runs at stride 2 with a pixel shuffle, because full-resolution convolutions are the slowest.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.frame = nn.Conv2d(3, width, 4, stride=2, padding=1)
        self.features = nn.Conv2d(width, width, 1, bias=False)
        self.detail = nn.Conv2d(width, 4, 1, bias=False)
        nn.init.zeros_(self.detail.weight)

    def forward(self, logit: Tensor, features: Tensor, frame: Tensor) -> Tensor:
        detail = self.detail((self.frame(frame) + self.features(features)).relu())
        return logit + F.pixel_shuffle(detail, 2)


class SegmentationHead(nn.Module):
    """Maps stride-2 features to a full-resolution segmentation logit, (N, 1, H, W)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, 1, 1)

    def forward(self, features: Tensor) -> Tensor:
        return upsample_2x(self.conv(features))


def convert_logit_to_alpha(logit: Tensor) -> Tensor:
    """Map logits of any shape to alpha from 0 to 1, inclusive."""
    return (logit.sigmoid() * (1 + 2 * SIGMOID_MARGIN) - SIGMOID_MARGIN).clamp(0, 1)
