from pathlib import Path

from support import write_labeled_dataset

from rmvit.benchmark.ablation import run_ablation, shorten_recipe
from rmvit.datasets.layouts import open_dataset
from rmvit.training.loop import run_training
from rmvit.training.recipe import read_recipe


def test_run_ablation_measures_each_variant():
    write_labeled_dataset("set", 12)
    recipe = shorten_recipe(read_recipe("tiny"), [1])
    table = run_ablation(
        recipe,
        lambda variant, directory: run_training(variant, Path("set"), directory, device="cpu"),
        Path(),
        open_dataset("folder", Path("set"), "p0"),
    )
    full, first, second, filter_free = (
        table[name] for name in ("full", "ablation-1", "ablation-2", "filter-free")
    )
    for column in ("M parameters", "MB", "GMAC"):
        assert full[column] > first[column] > second[column]
    assert (
        filter_free["M parameters"] == full["M parameters"]
        and filter_free["GMAC"] > 5 * full["GMAC"]
    )
    assert all(0 < row["MAD"] < 1000 for row in table.values())
