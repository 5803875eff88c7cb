from pathlib import Path

import pytest
import safetensors.torch
import torch

from rmvit import InputError
from rmvit.model.encoder import Encoder
from rmvit.training.pretrained import _map_timm_layers, get_pretrained_blocks, load_backbone
from rmvit.weights.architecture import Architecture


def test_load_backbone_reads_timm_file():
    source_encoder, tensors = Encoder(Architecture()), {}
    for index, block in enumerate(get_pretrained_blocks(source_encoder)):
        for name, module in _map_timm_layers(block, f"blocks.{index:02}.0" * bool(index)).items():
            tensors |= {f"{name}.{key}": value for key, value in module.state_dict().items()}
    safetensors.torch.save_file(tensors, "timm.safetensors")
    load_backbone(encoder := Encoder(Architecture(mobilevit=False)), Path("timm.safetensors"))
    assert torch.equal(
        encoder.stages[-1][-1].conv.weight, source_encoder.stages[-1][-1].conv.weight
    )
    with pytest.raises(InputError, match="does not hold timm/"):
        load_backbone(encoder, Path("absent"))
