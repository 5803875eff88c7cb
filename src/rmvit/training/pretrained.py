"""Downloads pretrained weights, and initializes the encoder's CNN blocks from ImageNet's."""

from pathlib import Path

import safetensors
import safetensors.torch
from torch import nn

from rmvit.core.errors import InputError
from rmvit.model.encoder import Encoder
from rmvit.model.inverted_residual import InvertedResidual, SqueezeExcite
from rmvit.model.layers import ConvNorm
from rmvit.model.mobilevit import MobileViT

BACKBONE_REPOSITORY = "timm/mobilenetv3_large_100.ra_in1k"  # Apache-2.0


def get_pretrained_blocks(encoder: Encoder) -> list[nn.Module]:
    """Return the blocks that `load_backbone` initializes: all except MobileViT's."""
    blocks = (block for stage in encoder.stages for block in stage.children())
    return [block for block in blocks if not isinstance(block, MobileViT)]


def load_backbone(encoder: Encoder, path: Path) -> None:
    """Load timm's `model.safetensors` at `path`, whose blocks are in the encoder's order."""
    try:
        tensors = safetensors.torch.load_file(path)
        prefixes = sorted(
            {".".join(key.split(".")[:3]) for key in tensors if key.startswith("blocks")}
        )
        for block, prefix in zip(get_pretrained_blocks(encoder), ["", *prefixes], strict=True):
            for name, module in _map_timm_layers(block, prefix).items():
                module.load_state_dict({k: tensors[f"{name}.{k}"] for k in module.state_dict()})
    except (OSError, safetensors.SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} does not hold {BACKBONE_REPOSITORY}, or the encoder differs"
        ) from error


def _map_timm_layers(block: nn.Module, prefix: str) -> dict[str, nn.Module]:
    """Return a block's layers, keyed by timm's names."""
    if isinstance(block, ConvNorm):
        conv, norm = (f"{prefix}.conv", f"{prefix}.bn1") if prefix else ("conv_stem", "bn1")
        return {conv: block.conv, norm: block.norm}
    assert isinstance(block, InvertedResidual)
    layers = {"conv_dw": block.depthwise, "conv_pw": block.project}
    if isinstance(block.expand, ConvNorm):
        layers = {"conv_pw": block.expand, "conv_dw": block.depthwise, "conv_pwl": block.project}
    modules: dict[str, nn.Module] = {}
    for index, (name, layer) in enumerate(layers.items(), 1):
        modules |= {name: layer.conv, f"bn{index}": layer.norm}
    if isinstance(block.excite, SqueezeExcite):
        modules |= {"se.conv_reduce": block.excite.reduce, "se.conv_expand": block.excite.expand}
    return {f"{prefix}.{name}": module for name, module in modules.items()}


def download_weights(repository: str, option: str) -> Path:
    """Download `repository`'s weights. Errors name `option` as the offline alternative."""
    import huggingface_hub.constants

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        return Path(huggingface_hub.hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # huggingface_hub propagates several libraries' exceptions
        raise InputError(
            f"cannot download {repository}; pass its model.safetensors with {option}"
        ) from error
