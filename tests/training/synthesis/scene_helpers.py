"""A small synthetic recipe, shared by the synthesis and dataset cache tests."""

from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from support import make_quadrants, save_image

from rmvit.training.dataset_cache import DatasetCache, open_datasets
from rmvit.training.recipe import DataSet, Scene, read_recipe
from rmvit.training.synthesis.batch_generator import BatchGenerator
from rmvit.training.synthesis.scene_sampler import SceneSampler


def create_generator(recipe, device="cpu"):
    return BatchGenerator(
        recipe, DatasetCache(recipe, open_datasets(recipe, Path()), torch.device(device), None)
    )


def sample_layers(generator, seed, scene, batch):
    return SceneSampler(
        generator.dataset_cache, np.random.default_rng(seed), scene, batch, np.zeros(1)
    ).sample_layers()


def create_base_recipe():
    """Write white people and black backgrounds, so that brightness correlates with alpha."""
    for index in range(3):
        save_image(f"backgrounds/{index}.png", 0 * make_quadrants())
        save_image(f"people/image/{index}.png", np.full_like(make_quadrants(), 255))
        save_image(
            f"people/alpha/{index}.png",
            np.pad(np.full((24, 20), 255, np.uint8), [(12, 12), (22, 22)]),
        )
    scene = Scene(
        {"backgrounds": 1}, {"people": 1}, (0, 2), occluders={"backgrounds": 1}, occlusion=0.5
    )
    data = {"people": DataSet("people"), "backgrounds": DataSet("backgrounds", "backgrounds")}
    return replace(read_recipe("tiny"), data=data, scene={"photo": scene})
