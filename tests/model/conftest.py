import pytest
import torch


@pytest.fixture
def seed_and_disable_grad():
    torch.manual_seed(0)
    with torch.no_grad():
        yield
