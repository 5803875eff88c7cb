"""Compatibility with a recipe, a pack and a checkpoint in format 1, written by rmvit 0.1.0.

The checkpoint is step 2 of `recipe-1.toml` trained on `pack-1.safetensors`. Never regenerate them.
"""

import shutil
from pathlib import Path

import numpy as np
import torch

import rmvit
from rmvit.datasets.foregrounds import read_rgba
from rmvit.model.network import RMViT
from rmvit.training.checkpoint import restore_checkpoint, save_checkpoint
from rmvit.training.dataset_cache import open_datasets
from rmvit.training.distributed import ProcessGroup
from rmvit.training.loop import run_training
from rmvit.training.recipe import read_recipe
from rmvit.training.trainer import Counters, Trainer
from rmvit.weights.architecture import MobileViTSpec
from rmvit.weights.tensor_file import read_tensor_file

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
RECIPE_PATH = STORED_DIRECTORY / "recipe-1.toml"
PACK_PATH = STORED_DIRECTORY / "pack-1.safetensors"
CHECKPOINT_PATH = STORED_DIRECTORY / "checkpoint-1.safetensors"


def test_format_1_recipe_loads():
    recipe = read_recipe(RECIPE_PATH)
    assert recipe.architecture.stages[-1][-1] == MobileViTSpec(width=4, depth=1)
    assert recipe.scene["pasted"].people == {"people": 1}
    (stage,) = recipe.stage
    assert (stage.steps, stage.rate, stage.batch[0].size) == (4, (1e-3, 1e-4), (48, 40))


def test_format_1_pack_decodes_to_its_source_images():
    clips = open_datasets(read_recipe(RECIPE_PATH), PACK_PATH)["people"]
    assert [clip.name for clip in clips] == ["p0", "p1", "p2", "p3"]
    for index, clip in enumerate(clips):
        expected_alpha = np.zeros((48, 64), np.uint8)
        expected_alpha[8 + index :, 10 + index : 40] = 255
        expected_alpha[7 + index, 10 + index : 40] = 128
        (rgba,) = read_rgba(clip, [0])
        np.testing.assert_array_equal(rgba[..., 3], expected_alpha)
        np.testing.assert_allclose(rgba[30, 25, :3], (200, 60, 40), atol=8)
        assert clip.foreground is not None


def test_format_1_checkpoint_restores_every_tensor():
    recipe = read_recipe(RECIPE_PATH)
    trainer = Trainer(
        RMViT(recipe.architecture), recipe, ProcessGroup(torch.device("cpu")), Counters()
    )
    restore_checkpoint(trainer, CHECKPOINT_PATH)
    save_checkpoint(trainer, Path("saved.safetensors"))
    expected, expected_fields = read_tensor_file(CHECKPOINT_PATH, "checkpoint")
    actual, actual_fields = read_tensor_file(Path("saved.safetensors"), "checkpoint")
    assert {key.split("/")[0] for key in expected} == {"network", "average", "optimiser", "memory"}
    assert actual.keys() == expected.keys()
    assert [key for key in expected if not np.array_equal(actual[key], expected[key])] == []
    assert actual_fields["counters"] == expected_fields["counters"]


def test_format_1_checkpoint_resumes_at_the_next_step():
    Path("run").mkdir()
    shutil.copy(CHECKPOINT_PATH, "run/checkpoint.safetensors")
    reports = []
    counters = run_training(
        read_recipe(RECIPE_PATH), PACK_PATH, Path("run"), device="cpu", progress=reports.append
    )
    assert [report.counters.step for report in reports] == [3, 4]
    assert (counters.updates, counters.frames, counters.skipped) == (4, 16, 0)
    alpha = rmvit.Matter("run/last.safetensors", device="cpu").alpha(np.zeros((48, 64, 3), "u1"))
    assert alpha.shape == (48, 64)
