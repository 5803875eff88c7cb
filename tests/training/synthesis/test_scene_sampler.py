import numpy as np
import pytest
from msgspec.structs import replace
from support import make_quadrants, save_image
from training.synthesis.scene_helpers import create_generator, sample_layers

from rmvit.training.recipe import Batch, Scene


def test_gaps_reduce_alpha_without_modifying_the_cache(base_recipe):
    recipe = replace(base_recipe, scene={"photo": Scene({"backgrounds": 1}, {"people": 1}, gaps=1)})
    generator = create_generator(recipe)
    for seed in range(8):
        _, layer = sample_layers(generator, seed, recipe.scene["photo"], recipe.stage[0].batch[0])
        assert 0.8 < layer.rgba[0, 3].sum() / (24 * 20 * 255) < 1
    for clip in generator.dataset_cache.training_clips["people"]:
        assert generator.dataset_cache.get_frames(clip, [0], True)[0, 3].sum() == 24 * 20 * 255


@pytest.mark.parametrize("augmentation", ["turned", "darker_skin"])
def test_person_augmentation_is_applied_when_enabled(base_recipe, augmentation):
    alpha = np.zeros((48, 64), np.uint8)
    alpha[4:24, 26:38] = alpha[24:, 12:52] = 255
    for index in range(3):
        save_image(f"people/image/{index}.png", np.full_like(make_quadrants(), (220, 170, 140)))
        save_image(f"people/alpha/{index}.png", alpha)
    generator, batch = create_generator(base_recipe), Batch({"photo": 1}, (64, 48), 1)
    scenes = (Scene({"people": 1}, **{augmentation: probability}) for probability in (0, 1))
    (original,), (augmented,) = (sample_layers(generator, 0, scene, batch) for scene in scenes)
    assert augmented.rgba[0, 0, 14, 32] < original.rgba[0, 0, 14, 32] == 220


def test_motion_blur_adds_exposures_to_moving_layers(base_recipe):
    generator, batch = create_generator(base_recipe), Batch({"photo": 1}, (64, 48), 1)
    for probability, exposures in ((0, {1}), (1, {1, 4})):
        scene = Scene({"people": 1}, motion_blur=probability)
        assert {
            len(sample_layers(generator, n, scene, batch)[0].matrices) for n in range(12)
        } == exposures
