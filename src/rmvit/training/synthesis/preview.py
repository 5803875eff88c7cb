"""Renders sample batches of a recipe for a contact sheet."""

from pathlib import Path

import numpy as np
import torch

from rmvit.training.dataset_cache import DatasetCache, open_datasets
from rmvit.training.recipe import Recipe
from rmvit.training.synthesis.batch_generator import BatchGenerator

MAX_COLUMN_COUNT = 8


def render_preview_rows(recipe: Recipe, data_root: Path, index: int = 0) -> list[list[np.ndarray]]:
    """Return a row of frames and a row of mattes for each batch of each stage.

    Args:
        recipe: The recipe to preview.
        data_root: The directory that the recipe's paths are relative to, or dataset packs.
        index: Zero-based index of the batch to render in each stream.

    Returns:
        Rows of at most `MAX_COLUMN_COUNT` uint8 RGB images, each (H, W, 3).
    """
    cache = DatasetCache(recipe, open_datasets(recipe, data_root), torch.device("cpu"), None)
    generator, rows = BatchGenerator(recipe, cache), []
    for stage_index, stage in enumerate(recipe.stage):
        for spec_index, batch in enumerate(stage.batch):
            sample = generator.generate_batch(batch, (stage_index, spec_index, 0), index)
            frame_indices = sorted({0, batch.frames // 2, batch.frames - 1})
            for tensor in (sample.frames, sample.alpha.expand_as(sample.frames)):
                images = tensor[frame_indices].permute(1, 0, 3, 4, 2).flatten(0, 1)
                rows.append(list((images[:MAX_COLUMN_COUNT] * 255).round().byte().numpy()))
    return rows
