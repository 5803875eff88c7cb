"""Writes a recipe's datasets as packs."""

from collections.abc import Callable
from pathlib import Path

from rmvit.datasets.packs import write_packs
from rmvit.training.dataset_cache import is_held_out, open_datasets
from rmvit.training.recipe import Recipe


def pack_datasets(
    recipe: Recipe,
    data_root: Path,
    output_directory: Path,
    max_megabytes: float,
    progress: Callable[[int, int], None],
) -> list[Path]:
    """Write packs of at most `max_megabytes` and return their paths. `progress` counts clips."""
    datasets = {
        name: [(clip, is_held_out(recipe, name, clip)) for clip in clips]
        for name, clips in open_datasets(recipe, data_root).items()
    }
    return write_packs(datasets, recipe.people, output_directory, max_megabytes, progress)
