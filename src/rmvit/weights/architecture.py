"""The network's specification. Each weights file stores a copy, so it is self-describing.

The paper's Table 1 was not available to us: the stage table below is ours. Its inverted-residual
rows are MobileNetV3-Large's, so that ImageNet weights fit them.
"""

import math
from typing import Annotated, Literal

from msgspec import Meta

from rmvit.core.errors import OptionError
from rmvit.core.validation import Schema, parse_struct

MAX_CHANNEL_COUNT = 8192

ChannelCount = Annotated[int, Meta(ge=1, le=MAX_CHANNEL_COUNT)]
EvenChannelCount = Annotated[int, Meta(ge=2, le=MAX_CHANNEL_COUNT, multiple_of=2)]  # for ConvGRU
KernelSize = Literal[1, 3, 5, 7, 9, 11]  # odd, so that padding preserves the size


class BlockSpec:
    """An encoder block. Files store no type tag, which a msgspec union would need."""

    __slots__ = ()

    @staticmethod
    def parse_table(table: object) -> "BlockSpec":
        if isinstance(table, dict) and ("width" in table or "depth" in table):
            return parse_struct(MobileViTSpec, table, "block")
        return parse_struct(InvertedResidualSpec, table, "block")


class InvertedResidualSpec(Schema, BlockSpec, frozen=True):
    """A MobileNetV3 block. `expand` and `out` are its hidden and output channel counts."""

    kernel: KernelSize
    expand: ChannelCount
    out: ChannelCount
    # The hidden width of squeeze-and-excitation; 0 for none.
    squeeze: Annotated[int, Meta(ge=0, le=MAX_CHANNEL_COUNT)]
    activation: Literal["relu", "hardswish"]
    stride: Literal[1, 2]


class MobileViTSpec(Schema, BlockSpec, frozen=True):
    """A MobileViT block with `depth` transformer layers of `width` channels."""

    width: ChannelCount
    depth: Annotated[int, Meta(ge=0, le=100)]


Stage = tuple[BlockSpec, ...]


# The fields of `Architecture` that configure the guided filter, which has no parameters.
FILTER_FIELDS = ("guided_filter", "guide_epsilon")

STAGE_STRIDES = [1, 2, 2, 2, 2]  # the stem, before the first stage, has stride 2

# One stage per resolution, from 1/2 to 1/32.
STAGES = (
    (InvertedResidualSpec(3, 16, 16, 0, "relu", 1),),
    (InvertedResidualSpec(3, 64, 24, 0, "relu", 2), InvertedResidualSpec(3, 72, 24, 0, "relu", 1)),
    (
        InvertedResidualSpec(5, 72, 40, 24, "relu", 2),
        InvertedResidualSpec(5, 120, 40, 32, "relu", 1),
        InvertedResidualSpec(5, 120, 40, 32, "relu", 1),
    ),
    (
        InvertedResidualSpec(3, 240, 80, 0, "hardswish", 2),
        InvertedResidualSpec(3, 200, 80, 0, "hardswish", 1),
        InvertedResidualSpec(3, 184, 80, 0, "hardswish", 1),
        InvertedResidualSpec(3, 184, 80, 0, "hardswish", 1),
        InvertedResidualSpec(3, 480, 112, 120, "hardswish", 1),
        InvertedResidualSpec(3, 672, 112, 168, "hardswish", 1),
        MobileViTSpec(width=80, depth=2),
    ),
    (
        InvertedResidualSpec(5, 672, 160, 168, "hardswish", 2),
        InvertedResidualSpec(5, 960, 160, 240, "hardswish", 1),
        InvertedResidualSpec(5, 960, 160, 240, "hardswish", 1),
        MobileViTSpec(width=96, depth=2),
    ),
)


class Architecture(Schema, frozen=True):
    """The network's channel counts, and the blocks that the paper's ablations disable."""

    stem: ChannelCount = 16
    stages: tuple[Stage, Stage, Stage, Stage, Stage] = STAGES
    top: ChannelCount = 960  # output channels of the encoder's last 1x1 convolution
    bottleneck: EvenChannelCount = 96
    # The input and hidden channels of the decoder blocks at 1/8, 1/4 and 1/2.
    inputs: tuple[ChannelCount, ChannelCount, ChannelCount] = (24, 24, 16)
    decoder: tuple[EvenChannelCount, EvenChannelCount, EvenChannelCount] = (64, 32, 16)
    carafe_window: Literal[3, 5, 7, 9, 11] = 3
    carafe_compressed: ChannelCount = 16
    carafe_encoders: tuple[KernelSize, KernelSize, KernelSize] = (3, 1, 1)
    mobilevit: bool = True
    cbam: bool = True
    carafe: bool = True
    guided_filter: Literal["grey", "color"] = "grey"  # the filter that the weights are trained for
    # Added to the variance of each guide channel, whose range is 0..1.
    guide_epsilon: Annotated[float, Meta(gt=0, le=1)] = 1e-5

    def __post_init__(self) -> None:
        strides = [
            math.prod(block.stride for block in stage if isinstance(block, InvertedResidualSpec))
            for stage in self.stages
        ]
        if strides != STAGE_STRIDES:
            raise OptionError(f"the strides of stages must be {STAGE_STRIDES}, got {strides}")
        if self.carafe and self.carafe_compressed > min(self.decoder):
            raise OptionError(
                f"carafe_compressed must be at most the smallest value of decoder, "
                f"{min(self.decoder)}, got {self.carafe_compressed}"
            )

    @property
    def state_widths(self) -> list[int]:
        """The channel count of each recurrent state, coarsest first."""
        return [width // 2 for width in (self.bottleneck, *self.decoder)]
