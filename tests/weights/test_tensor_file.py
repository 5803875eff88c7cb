import pytest
import torch

import rmvit
from rmvit.core.options import BUNDLED_WEIGHTS_PATH
from rmvit.weights import tensor_file
from rmvit.weights.architecture import Architecture
from rmvit.weights.tensor_file import read_tensor_file, write_tensor_file


@pytest.mark.parametrize("kind", ["weights", "checkpoint"])
@pytest.mark.parametrize("changes", [{}, {"guided_filter": "color"}, {"guide_epsilon": 1e-4}])
def test_only_non_default_filter_requires_format_version_2(tmp_path, monkeypatch, kind, changes):
    path, defaults = tmp_path / "file", Architecture()
    architecture = {"stem": 16, "guided_filter": defaults.guided_filter}
    architecture |= {"guide_epsilon": defaults.guide_epsilon, **changes}
    write_tensor_file(path, kind, {}, architecture=architecture)
    assert read_tensor_file(path, kind)[1]["architecture"] == architecture
    # Emulate a release that predates version 2.
    monkeypatch.setitem(tensor_file.VERSIONS, kind, 1)
    monkeypatch.setattr(tensor_file, "VERSION_1_FILTER", {})
    if changes:
        with pytest.raises(rmvit.InputError, match="format 2; upgrade rmvit"):
            read_tensor_file(path, kind)
    else:
        assert read_tensor_file(path, kind)[1]["architecture"] == {"stem": 16}


def test_invalid_weights_files_raise_input_error(tmp_path, monkeypatch):
    torch.save({"weight": torch.zeros(1)}, "pickle.pth")
    (tmp_path / "truncated").write_bytes(BUNDLED_WEIGHTS_PATH.read_bytes()[:100_000])
    write_tensor_file(tmp_path / "checkpoint", "checkpoint", {})
    with monkeypatch.context() as patch:
        patch.setitem(tensor_file.VERSIONS, "weights", tensor_file.VERSIONS["weights"] + 1)
        write_tensor_file(tmp_path / "newer", "weights", {})
    for name, message in {
        "pickle.pth": "not a valid rmvit weights file",
        "truncated": "not a valid rmvit weights file",
        "checkpoint": "not an rmvit weights file",
        "newer": "upgrade rmvit",
        "missing": "No such file",
    }.items():
        with pytest.raises(rmvit.InputError, match=message):
            rmvit.Matter(name)
