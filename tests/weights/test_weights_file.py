from dataclasses import replace

import pytest

from rmvit import InputError
from rmvit.weights.tensor_file import read_tensor_file
from rmvit.weights.weights_file import Weights

WEIGHTS = Weights({}, b"graph", {}, {})


def test_default_input_ports_are_implied_and_not_written(tmp_path):
    WEIGHTS.write(path := tmp_path / "weights")
    assert "input_ports" not in read_tensor_file(path, "weights")[1]
    assert Weights.read(path).input_ports == ("frame", "state16", "state8", "state4", "state2")


def test_custom_input_ports_round_trip(tmp_path):
    weights = replace(WEIGHTS, input_ports=(*WEIGHTS.input_ports, "prompt"))
    weights.write(path := tmp_path / "weights")
    assert Weights.read(path).input_ports == weights.input_ports


@pytest.mark.parametrize("input_ports", ["frame", [1], None])
def test_malformed_input_ports_raise_input_error(tmp_path, input_ports):
    replace(WEIGHTS, input_ports=input_ports).write(path := tmp_path / "weights")
    with pytest.raises(InputError, match="input_ports must be a list of strings"):
        Weights.read(path)
