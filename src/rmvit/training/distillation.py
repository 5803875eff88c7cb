"""Feature distillation: the encoder learns to predict DINOv2's features (Oquab et al. 2023).

The network quickly overfits a few thousand mattes. The features describe every region of every
image, which regularizes the encoder. They are computed once per image and warped with its pixels.
"""

import functools
import hashlib
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rmvit.core.atomic_write import write_atomically
from rmvit.core.errors import InputError
from rmvit.model.layers import crop_like, upsample_2x
from rmvit.model.network import IMAGENET_MEAN, IMAGENET_STD

if TYPE_CHECKING:
    from transformers import Dinov2Model

TEACHER_REPOSITORY = "facebook/dinov2-small"  # Apache-2.0
ATTENTION_HEAD_WIDTH = 64
TOKEN_COUNT = 512  # per image: about the resolution of the encoder's 1/16 feature map


@functools.cache
def _get_imagenet_statistics(device: torch.device) -> Tensor:
    return torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device)[..., None, None]


def normalize_imagenet(rgb: Tensor) -> Tensor:
    """Standardize float RGB (..., 3, H, W), from 0 to 1, by ImageNet's mean and deviation.

    The result is at least float32. Only the first call on a device uploads the constants.
    """
    mean, deviation = _get_imagenet_statistics(rgb.device)
    return (rgb - mean) / deviation


def load_dinov2(path: Path, device: torch.device | str = "cpu") -> "Dinov2Model":
    """Load DINOv2 without network access, inferring its configuration from the tensor shapes.

    Args:
        path: The `model.safetensors` of DINOv2 small, base or large, in any float dtype.
        device: The device to load it on.

    Returns:
        The frozen float32 model in evaluation mode. It takes `normalize_imagenet` output of shape
        (N, 3, H, W), with H and W multiples of `config.patch_size`. Its `last_hidden_state` is
        (N, 1 + patch count, `config.hidden_size`), with the class token first.

    Raises:
        InputError: If `path` is not a complete DINOv2 file.
    """
    from transformers import Dinov2Config, Dinov2Model
    from transformers.utils import logging as transformers_logging

    transformers_logging.disable_progress_bar()  # only the command line prints
    try:
        tensors = {name: x.float() for name, x in safetensors.torch.load_file(path).items()}
        width, _, _, patch_size = tensors["embeddings.patch_embeddings.projection.weight"].shape
        config = Dinov2Config(
            hidden_size=width,
            num_hidden_layers=sum(name.endswith(".norm1.weight") for name in tensors),
            num_attention_heads=width // ATTENTION_HEAD_WIDTH,
            mlp_ratio=len(tensors["encoder.layer.0.mlp.fc1.weight"]) // width,
            patch_size=patch_size,
            image_size=patch_size * math.isqrt(tensors["embeddings.position_embeddings"].shape[1]),
            use_mask_token="embeddings.mask_token" in tensors,
        )
        loaded: Any = Dinov2Model.from_pretrained(
            None, config=config, state_dict=tensors, output_loading_info=True
        )
        model, report = loaded
        if report["missing_keys"]:  # transformers would initialize them randomly
            raise KeyError(report["missing_keys"])
    except (OSError, safetensors.SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} does not hold {TEACHER_REPOSITORY}") from error
    return model.to(device).eval().requires_grad_(False)


class Teacher:
    """Computes features with the DINOv2 file at `path`, and caches them in `cache_directory`."""

    def __init__(
        self, path: Path, device: torch.device, use_bf16: bool, cache_directory: Path
    ) -> None:
        self._model, self._use_bf16 = load_dinov2(path, device), use_bf16
        self._cache_directory = cache_directory / hashlib.sha256(path.read_bytes()).hexdigest()[:8]
        self.channel_count: int = self._model.config.hidden_size
        self._patch_size = self._model.embeddings.patch_embeddings.projection.stride[0]

    def get_features(self, rgb: Tensor, key: str) -> Tensor:
        """Return `compute_features(rgb)`, cached on disk under `key`, which identifies `rgb`."""
        path = self._cache_directory / hashlib.sha256(key.encode()).hexdigest()[:32]
        if path.exists():
            return safetensors.torch.load(path.read_bytes())["features"].to(rgb.device)
        features = self.compute_features(rgb)
        write_atomically(path, safetensors.torch.save({"features": features}))
        return features

    def compute_features(self, rgb: Tensor) -> Tensor:
        """Map uint8 RGB (N, 3, H, W) to unit-length float16 (N, `channel_count`, h, w)."""
        scale = math.sqrt(TOKEN_COUNT / rgb[0, 0].numel())
        grid_size = [math.ceil(side * scale) for side in rgb.shape[2:]]
        input_size = [side * self._patch_size for side in grid_size]
        image = F.interpolate(rgb / 255, input_size, mode="bilinear", antialias=True)
        with torch.autocast(rgb.device.type, torch.bfloat16, enabled=self._use_bf16):
            tokens = self._model(normalize_imagenet(image)).last_hidden_state[:, 1:]
        return F.normalize(tokens.float(), dim=2).mT.unflatten(2, grid_size).half().contiguous()


class Student(nn.Module):
    """Predicts the teacher's features from the encoder's. Not part of the released weights."""

    def __init__(self, fine_channels: int, coarse_channels: int, output_channels: int) -> None:
        super().__init__()
        self.fine = nn.Conv2d(fine_channels, output_channels, 1)
        self.coarse = nn.Conv2d(coarse_channels, output_channels, 1, bias=False)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        """Map the (N, C, h, w) features at 1/16 and 1/32 to (N, output_channels, h, w) at 1/16."""
        return self.fine(fine) + crop_like(upsample_2x(self.coarse(coarse)), fine)
