"""Generates training batches deterministically.

A batch depends only on the recipe's seed and its position in the run, so a resumed run gets the
same batches as an uninterrupted one. Each slot of a batch continues its scene for `carry`
consecutive batches, so the recurrent state spans more frames than one step holds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rmvit.training.dataset_cache import DatasetCache
from rmvit.training.recipe import Batch, Recipe
from rmvit.training.synthesis.compression import simulate_compression
from rmvit.training.synthesis.distributions import sample_log_uniform, sample_weighted_key
from rmvit.training.synthesis.photometric import CameraEffects, apply_camera_effects
from rmvit.training.synthesis.renderer import render_scenes
from rmvit.training.synthesis.scene_sampler import SceneSampler, get_frame_size
from rmvit.training.synthesis.upload import upload_values


class TrainingBatch(NamedTuple):
    """float32 tensors on the training device."""

    frames: Tensor  # (T, B, 3, H, W), RGB from 0 to 1
    alpha: Tensor  # (T, B, 1, H, W), from 0 to 1
    carry_mask: Tensor  # (B,), 1 where the slot keeps its state from the previous batch, else 0
    features: Tensor | None  # the teacher's, (T, B, C, H / 16, W / 16); zero where it has none


class BatchGenerator:
    def __init__(self, recipe: Recipe, dataset_cache: DatasetCache) -> None:
        self.recipe, self.dataset_cache = recipe, dataset_cache
        self._noise_generator = torch.Generator(dataset_cache.device)

    def generate_batch(self, batch: Batch, key: Sequence[int], index: int) -> TrainingBatch:
        """Render one batch.

        Args:
            batch: The recipe's specification of the batch.
            key: Non-negative integers that identify a stream of batches.
            index: Zero-based index of the batch in that stream.
        """
        scenes, effects, carry_mask, quantization_steps = [], [], [], {}
        for slot in range(batch.clips):
            scene_index, segment = divmod(index + slot, batch.carry[slot % len(batch.carry)])
            rng = np.random.default_rng([self.recipe.seed, *key, slot, scene_index])
            carry_mask.append(rng.random() < batch.cuts or segment > 0)
            times = np.arange(segment * batch.frames, (segment + 1) * batch.frames, dtype=float)
            scene = self.recipe.scene[sample_weighted_key(rng, batch.scenes)]
            sampler = SceneSampler(self.dataset_cache, rng, scene, batch, times)
            scenes.append(sampler.sample_layers())
            effects.append(CameraEffects.sample(rng))
            if sampler.sample_bernoulli(scene.compression):
                quantization_steps[slot] = sample_log_uniform(rng, 0.01, 0.07)
        self._noise_generator.manual_seed(hash((self.recipe.seed, *key, index)) % 2**63)
        rgb, alpha, features = render_scenes(scenes, get_frame_size(batch))
        frames = apply_camera_effects(rgb, effects, self._noise_generator)
        for slot, step in quantization_steps.items():
            frames[slot] = simulate_compression(frames[slot], step)
        return TrainingBatch(
            frames.transpose(0, 1),
            alpha.transpose(0, 1).contiguous(),
            upload_values(carry_mask, rgb),
            features if features is None else features.transpose(0, 1),
        )
