import numpy as np
import pytest
import torch
from msgspec.structs import replace
from support import make_quadrants, save_image
from training.synthesis.scene_helpers import create_generator

from rmvit.training.recipe import Batch, DataSet, Scene

CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
)


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_alpha_is_aligned_with_the_pasted_people(base_recipe, device):
    sample = create_generator(base_recipe, device).generate_batch(
        Batch({"photo": 1}, (64, 48), 24, 3), (0,), 0
    )
    assert sample.frames.shape == (3, 24, 3, 48, 64) and sample.frames.device.type == device
    assert 0 <= sample.frames.min() <= sample.frames.max() <= 1
    coverage = sample.alpha.mean((0, 2, 3, 4))
    assert (coverage == 0).any() and (coverage > 0.05).sum() > 8
    assert (sample.alpha[0] != sample.alpha[2]).any()
    for slot in (coverage > 0.05).nonzero():
        pair = torch.stack(
            [sample.frames[:, slot].mean(2).flatten(), sample.alpha[:, slot].flatten()]
        )
        assert pair.corrcoef()[0, 1] > 0.9


@pytest.mark.parametrize(
    "scene_fields",
    [{"garments": {"people": 1}, "hanging": 1}, {"occluders": {"white": 1}, "clutter": 1}],
)
def test_garments_and_clutter_are_visible_but_labeled_background(base_recipe, scene_fields):
    save_image("white/0.png", np.full_like(make_quadrants(), 255))
    data = base_recipe.data | {"white": DataSet("white", "backgrounds")}
    recipe = replace(
        base_recipe, data=data, scene={"photo": Scene({"backgrounds": 1}, **scene_fields)}
    )
    sample = create_generator(recipe).generate_batch(Batch({"photo": 1}, (64, 48), 16), (0,), 0)
    assert not sample.alpha.any()
    assert (sample.frames.amax((0, 2, 3, 4)) - sample.frames.amin((0, 2, 3, 4))).median() > 0.5


def test_camouflage_tints_background_toward_foreground(base_recipe):
    def measure_background(camouflage):
        scene = Scene({"backgrounds": 1}, {"people": 1}, camouflage=camouflage)
        recipe = replace(base_recipe, scene={"photo": scene})
        sample = create_generator(recipe).generate_batch(Batch({"photo": 1}, (64, 48), 16), (0,), 0)
        return sample.frames.mean(2, keepdim=True)[sample.alpha == 0].mean()

    assert measure_background(1) > measure_background(0) + 0.2


def test_compression_changes_frames_but_not_alpha(base_recipe):
    original, compressed = (
        create_generator(
            replace(base_recipe, scene={"photo": Scene({"people": 1}, compression=probability)})
        ).generate_batch(Batch({"photo": 1}, (64, 48), 8), (0,), 0)
        for probability in (0, 1)
    )
    assert 0 < (original.frames - compressed.frames).abs().mean() < 0.03
    assert torch.equal(original.alpha, compressed.alpha)


def test_carried_scene_continues_across_batches(base_recipe):
    continuous = create_generator(base_recipe).generate_batch(
        Batch({"photo": 1}, (64, 48), 1, 6), (3,), 0
    )
    segments = [
        create_generator(base_recipe).generate_batch(
            Batch({"photo": 1}, (64, 48), 1, 2, carry=(3,)), (3,), n
        )
        for n in range(4)
    ]
    assert [segment.carry_mask.item() for segment in segments] == [0, 1, 1, 0]
    assert continuous.alpha.any()
    torch.testing.assert_close(
        torch.cat([segment.alpha for segment in segments[:3]]), continuous.alpha
    )
