"""The complete RMViT network (the paper's figure 1)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rmvit.core.geometry import STATE_STRIDES, Size, get_state_sizes, scale_size
from rmvit.model.bottleneck import Bottleneck
from rmvit.model.decoder import DecoderBlock
from rmvit.model.encoder import Encoder
from rmvit.model.guided_filter import refine_alpha
from rmvit.model.heads import MattingHead, SegmentationHead, convert_logit_to_alpha
from rmvit.model.layers import crop_like, pad_to_multiple
from rmvit.model.resize import downsample_images
from rmvit.weights.architecture import Architecture

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Prediction(NamedTuple):
    """The network's outputs. (H, W) is the frame size and (h, w) the downsampled size."""

    alpha: Tensor  # (T, B, 1, H, W), from 0 to 1
    logit: Tensor  # of alpha, (T, B, 1, h, w)
    segmentation: Tensor  # logit, (T, B, 1, h, w)
    state: list[Tensor]  # recurrent states after the last frame, coarsest first
    encoded: tuple[Tensor, Tensor]  # encoder features at strides 16 and 32, with N = T * B


class RMViT(nn.Module):
    mean: Tensor
    deviation: Tensor  # standard deviation; the name is a `state_dict` key

    def __init__(self, architecture: Architecture | None = None) -> None:
        super().__init__()
        self.architecture = architecture = architecture or Architecture()
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(IMAGENET_STD).view(3, 1, 1))
        self.encoder = Encoder(architecture)
        *skips, stride16_channels, stride32_channels = self.encoder.channels
        in_channels, widths = architecture.inputs, architecture.decoder
        self.bottleneck = Bottleneck(
            stride32_channels, stride16_channels, architecture.bottleneck, in_channels[0]
        )
        out_channels = (*in_channels[1:], 1)  # the last block upsamples only the alpha logit
        kernel_sizes = architecture.carafe_encoders
        specs = zip(in_channels, skips[::-1], widths, out_channels, kernel_sizes, strict=True)
        self.decoder = nn.ModuleList(DecoderBlock(*spec, architecture) for spec in specs)
        self.matting = MattingHead(widths[-1])
        self.segmentation = SegmentationHead(widths[-1])

    def create_initial_state(self, frames: Tensor, downsample: float = 1.0) -> list[Tensor]:
        """Return the all-zero recurrent states for `frames`, (T, B, 3, H, W), coarsest first."""
        size = Size(*frames.shape[-2:])
        state_sizes = get_state_sizes(size if downsample == 1 else scale_size(size, downsample))
        return [
            frames.new_zeros(frames.shape[1], *state_size, width).permute(0, 3, 1, 2)
            for state_size, width in zip(state_sizes, self.architecture.state_widths, strict=True)
        ]

    def forward(
        self,
        frames: Tensor,
        state: Sequence[Tensor] | None = None,
        downsample: float = 1.0,
        guided: bool | None = None,
    ) -> Prediction:
        """Estimate alpha for B sequences of T frames.

        Args:
            frames: (T, B, 3, H, W) of any height and width, RGB from 0 to 1.
            state: The previous `Prediction.state`, or None at the start of the sequences.
            downsample: Scale factor of the network's input, the paper's k.
            guided: Run the guided filter at k = 1 too. It always runs when k < 1.
        """
        full_rgb = downsampled_rgb = frames.flatten(0, 1)
        if downsample != 1:
            input_size = scale_size(Size(*full_rgb.shape[-2:]), downsample)
            downsampled_rgb = downsample_images(full_rgb, input_size)
        image = (pad_to_multiple(downsampled_rgb, STATE_STRIDES[0]) - self.mean) / self.deviation
        image = image.to(self.mean.dtype).contiguous(memory_format=torch.channels_last)
        *skips, stride16, stride32 = self.encoder(image)
        skips.reverse()
        state = state or self.create_initial_state(frames, downsample)
        x, next_state = self.bottleneck(stride32, stride16, state[0])
        next_states = [next_state]
        for block, skip, previous_state in zip(self.decoder, skips, state[1:], strict=True):
            x, features, next_state = block(x, skip, previous_state)
            next_states.append(next_state)

        logit = crop_like(self.matting(x, features, image), downsampled_rgb).float()
        segmentation = crop_like(self.segmentation(features), downsampled_rgb).float()
        alpha = convert_logit_to_alpha(logit)
        if downsample != 1 or guided:
            alpha = refine_alpha(downsampled_rgb, alpha, full_rgb, self.architecture)
        alpha, logit, segmentation = (
            plane.unflatten(0, frames.shape[:2]) for plane in (alpha, logit, segmentation)
        )
        return Prediction(alpha, logit, segmentation, next_states, (stride16, stride32))
