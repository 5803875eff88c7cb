import pytest
import torch

from rmvit.model.heads import convert_logit_to_alpha


def test_alpha_reaches_exactly_0_and_1():
    assert convert_logit_to_alpha(torch.tensor([-4.0, 0, 4])).tolist() == pytest.approx(
        [0, 0.5, 1], abs=1e-7
    )
