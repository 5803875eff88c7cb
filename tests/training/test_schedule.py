from msgspec.structs import replace
from support import write_labeled_dataset

from rmvit.training.dataset_cache import open_datasets
from rmvit.training.recipe import read_recipe
from rmvit.training.schedule import Schedule


def test_epoch_length_matches_dataset_frame_count():
    recipe = read_recipe("tiny")
    recipe = replace(recipe, stage=(replace(recipe.stage[0], steps=0, epochs=3),))
    datasets = open_datasets(recipe, write_labeled_dataset(".", 16))
    assert [len(Schedule(recipe, datasets, world_size)) for world_size in (1, 2)] == [12, 6]
