from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from support import write_labeled_dataset
from training.synthesis.scene_helpers import create_base_recipe, create_generator

from rmvit import OptionError
from rmvit.datasets import foregrounds
from rmvit.datasets.foregrounds import read_rgba
from rmvit.datasets.packs import write_packs
from rmvit.training.dataset_cache import is_held_out, open_datasets
from rmvit.training.recipe import DataSet


@pytest.fixture
def base_recipe():
    return create_base_recipe()


def test_get_frames_restores_torch_thread_count(base_recipe, monkeypatch):
    threads = torch.get_num_threads()

    def estimate_foreground(image, alpha):
        torch.set_num_threads(threads + 1)
        return image

    monkeypatch.setattr(foregrounds, "_estimate_foreground", estimate_foreground)
    cache = create_generator(base_recipe).dataset_cache
    cache.get_frames(cache.training_clips["people"][0], [0], True)
    assert torch.get_num_threads() == threads


def test_packs_open_individually_and_as_a_directory(base_recipe):
    write_labeled_dataset("noisy", 12)
    recipe = replace(base_recipe, data=base_recipe.data | {"people": DataSet("noisy", holdout=0.2)})
    unpacked = open_datasets(recipe, Path())
    datasets = {
        k: [(clip, is_held_out(recipe, k, clip)) for clip in clips] for k, clips in unpacked.items()
    }
    paths = write_packs(datasets, recipe.people, Path("packs"), 0.012)
    assert len(paths) > 2 and all(path.stat().st_size <= 12_000 for path in paths)
    for path in paths:
        assert all(open_datasets(recipe, path).values())
    merged = open_datasets(recipe, Path("packs"))
    assert sorted(clip.name for clip in merged["people"]) == sorted(
        clip.name for clip in unpacked["people"]
    )
    assert merged["people"][0].foreground is not None and merged["backgrounds"][0].alpha is None
    (expected,), (actual,) = (
        read_rgba(source["people"][0], [0], True) for source in (unpacked, merged)
    )
    assert np.array_equal(expected[..., 3], actual[..., 3])
    assert abs(expected.mean(2) - actual.mean(2))[expected[..., 3] > 0].mean() < 8
    with pytest.raises(OptionError, match="holds packs already"):
        write_packs(datasets, recipe.people, Path("packs"), 1)
