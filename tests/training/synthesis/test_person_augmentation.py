import numpy as np
import pytest
import torch

from rmvit.training.synthesis.motion import find_bounding_box
from rmvit.training.synthesis.person_augmentation import darken_skin, simulate_rear_view

HAIR, FACE, SHIRT, WALL = (60, 40, 30), (220, 170, 140), (30, 60, 200), (90, 200, 90)
CHEEK, CHEST = (..., 44, 48), (..., 90, 48)


@pytest.fixture
def person():
    rgba = np.full((120, 96, 4), (*WALL, 0), np.uint8)
    rgba[12:60, 32:64], rgba[12:32, 32:64] = (*FACE, 255), (*HAIR, 255)
    rgba[60:, 8:88] = (*SHIRT, 255)
    return torch.tensor(rgba).permute(2, 0, 1)[None]


@pytest.mark.parametrize("seed", range(5))
def test_rear_view_replaces_only_the_face_with_hair(person, seed):
    original = person.clone()
    augmented = simulate_rear_view(
        np.random.default_rng(seed), person, find_bounding_box(person[0, 3].numpy())
    )
    assert augmented[CHEEK][0, 0] < 100 and torch.equal(person, original)
    changed = (augmented != person).any(1)
    assert not changed[:, 60:].any() and not changed[person[:, 3] == 0].any()
    assert torch.equal(augmented[:, 3], person[:, 3])


@pytest.mark.parametrize("seed", range(5))
def test_darken_skin_changes_only_skin_tones(person, seed):
    darkened = darken_skin(np.random.default_rng(seed), person)
    assert (darkened[CHEEK][0, :3] < 0.8 * torch.tensor(FACE)).all()
    assert torch.equal(darkened[CHEST], person[CHEST]) and torch.equal(darkened[:, 3], person[:, 3])
