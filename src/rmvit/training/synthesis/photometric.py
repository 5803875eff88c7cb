"""Color and camera augmentation. Parameters are sampled on the CPU and applied to a whole batch.

`rgb` is float32 (N, T, 3, H, W), from 0 to 1. Parameter sequences have length N.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from rmvit.training.synthesis.distributions import sample_log_uniform
from rmvit.training.synthesis.upload import upload_values

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])


def _create_hue_rotation(angle: float) -> np.ndarray:
    """Return the 3x3 matrix that rotates RGB by `angle` radians about the gray axis."""
    cross = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
    return np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross


class ColorJitter(NamedTuple):
    """Hue, saturation, white balance, contrast and gamma, with an exposure that may drift."""

    matrices: np.ndarray  # (T, 3, 3)
    offset: float = 0.0
    gamma: float = 1.0

    @classmethod
    def sample(cls, rng: Generator, times: np.ndarray) -> Self:
        """Sample a jitter for the frames at `times`, (T,)."""
        if rng.random() < 0.15:
            return cls(np.tile(np.eye(3), (len(times), 1, 1)))
        saturation = 0.0 if rng.random() < 0.06 else sample_log_uniform(rng, 0.6, 1.4)
        hue = rng.normal(0, 0.8 if rng.random() < 0.1 else 0.1)
        saturation_matrix = saturation * np.eye(3) + (1 - saturation) * LUMA_WEIGHTS
        matrix = saturation_matrix @ _create_hue_rotation(hue)
        contrast = sample_log_uniform(rng, 0.7, 1.25)
        matrix *= contrast * np.exp(rng.normal(0, 0.06, (3, 1)))
        drift = rng.uniform(0, 0.2) * (rng.random() < 0.3)
        log_exposure = rng.normal(-0.03, 0.15) + drift * np.sin(times * rng.uniform(0, 0.4))
        gamma = sample_log_uniform(rng, 0.65, 1.7)
        return cls(matrix * np.exp(log_exposure)[:, None, None], 0.4 * (1 - contrast), gamma)

    def scale_brightness(self, gain: float) -> Self:
        return type(self)(self.matrices * gain, self.offset * gain, self.gamma)


def apply_color_jitter(rgb: Tensor, jitters: Sequence[ColorJitter]) -> Tensor:
    """Return a new tensor: `(matrices @ rgb + offset) ** gamma`, clamped to the valid range."""
    matrices, offsets, gammas = (upload_values(part, rgb) for part in zip(*jitters, strict=True))
    mixed = (matrices @ rgb.flatten(3)).add_(offsets.view(-1, 1, 1, 1))
    return mixed.clamp_(1e-4, 1).log_().mul_(gammas.view(-1, 1, 1, 1)).exp_().view(rgb.shape)


class Focus(NamedTuple):
    """A blur or an unsharp mask."""

    scale: float = 1.0  # relative resolution of the blurred image
    blur_weight: float = 0.0  # 1 blurs; a negative value sharpens

    @classmethod
    def sample(cls, rng: Generator, blur_probability: float) -> Self:
        """Blur with `blur_probability`, and sharpen with half that probability."""
        if (variate := rng.random()) > 1.5 * blur_probability:
            return cls()
        scale = 1 / sample_log_uniform(rng, 1.2, 3.5)
        return cls(scale, 1 if variate < blur_probability else -rng.uniform(0.3, 1))


def apply_focus(rgb: Tensor, focuses: Sequence[Focus]) -> None:
    """Blur or sharpen `rgb` in place."""
    for index, focus in enumerate(focuses):
        if focus.blur_weight:
            frames = rgb[index]
            downsampled = F.interpolate(
                frames, scale_factor=focus.scale, mode="bilinear", antialias=True
            )
            blurred = F.interpolate(downsampled, frames.shape[2:], mode="bilinear")
            frames.lerp_(blurred, focus.blur_weight).clamp_(0, 1)


class CameraEffects(NamedTuple):
    """Effects on a whole scene: defocus, underexposure and sensor noise."""

    focus: Focus
    gain: float
    noise_std: float
    is_color_noise: bool  # if false, the three channels get the same noise

    @classmethod
    def sample(cls, rng: Generator) -> Self:
        gain = rng.uniform(0.25, 0.7) if rng.random() < 0.08 else 1.0
        noise_std = sample_log_uniform(rng, 0.003, 0.035) if rng.random() < 0.35 else 0.0
        return cls(Focus.sample(rng, 0.1), gain, noise_std, rng.random() < 0.5)


def apply_camera_effects(
    rgb: Tensor, effects: Sequence[CameraEffects], generator: torch.Generator
) -> Tensor:
    """Apply `effects` to `rgb` in place and return it. `generator` supplies the noise."""
    focuses, *parameters = zip(*effects, strict=True)
    gain, noise_std, is_color_noise = upload_values(parameters, rgb).view(3, -1, 1, 1, 1, 1)
    apply_focus(rgb, focuses)
    # All scenes share one noise sample.
    noise = torch.randn(rgb.shape[1:], generator=generator, device=rgb.device)
    noise = torch.lerp(noise[:, :1], noise, is_color_noise)
    return rgb.mul_(gain).addcmul_(noise, noise_std).clamp_(0, 1)
