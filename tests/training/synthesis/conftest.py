import pytest
from training.synthesis.scene_helpers import create_base_recipe


@pytest.fixture
def base_recipe():
    return create_base_recipe()
