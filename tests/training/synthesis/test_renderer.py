import numpy as np
import pytest
import torch
from training.synthesis.scene_helpers import create_generator, sample_layers

from rmvit.core.geometry import Size
from rmvit.training.recipe import Batch, Scene
from rmvit.training.synthesis.photometric import ColorJitter, Focus
from rmvit.training.synthesis.renderer import Layer, render_scenes
from rmvit.training.synthesis.shapes import rasterize_shapes


def test_seat_is_visible_beside_person_and_labeled_background(base_recipe):
    scene = Scene({"backgrounds": 1}, {"people": 1}, occluders={"backgrounds": 1}, seats=1)
    generator, batch = create_generator(base_recipe), Batch({"photo": 1}, (128, 96), 1)
    visible_count = 0
    for seed in range(20):
        background, seat, person = sample_layers(generator, seed, scene, batch)
        seated, unseated = render_scenes(
            [[background, seat, person], [background, person]], Size(96, 128)
        )[1]
        assert torch.equal(seated, unseated)
        mask = rasterize_shapes([seat.shape], unseated)[0]
        assert (mask * unseated).sum() > 0.1 * unseated.sum()
        visible_count += (mask * (1 - unseated)).sum() > 0.1 * unseated.sum()
    assert visible_count > 10


def test_print_changes_only_foreground_colors(base_recipe):
    scene = Scene({"backgrounds": 1}, {"people": 1}, occluders={"backgrounds": 1}, prints=1)
    generator, batch = create_generator(base_recipe), Batch({"photo": 1}, (128, 96), 1)
    visible_count = 0
    for seed in range(20):
        layers = sample_layers(generator, seed, scene, batch)
        (printed, original), (alpha, expected), _ = render_scenes(
            [layers, layers[:2]], Size(96, 128)
        )
        changed = (printed != original).any(1, keepdim=True)
        torch.testing.assert_close(alpha, expected, atol=0.01, rtol=0)
        assert (expected[changed] > 0.98).all()
        visible_count += changed.any()
    assert visible_count > 10


@pytest.mark.parametrize("source_frame_count", [1, 3])
def test_batched_exposures_equal_the_mean_of_single_exposures(source_frame_count):
    rng, size = np.random.default_rng(0), Size(12, 20)
    rgba = torch.tensor(rng.integers(0, 256, (source_frame_count, 4, 16, 24), np.uint8))
    matrices = np.eye(2, 3) + rng.normal(0, 0.1, (4, 3, 2, 3))
    identity = ColorJitter(np.tile(np.eye(3), (3, 1, 1)))
    layer = Layer(rgba, matrices, 1.0, True, Focus(), identity)
    scenes = [[layer], *([layer._replace(matrices=exposure[None])] for exposure in matrices)]
    for blurred, *exposures in render_scenes(scenes, size)[:2]:
        torch.testing.assert_close(blurred, torch.stack(exposures).mean(0), atol=1e-4, rtol=0)
