from pathlib import Path

import numpy as np
import pytest
from support import (
    list_files,
    load_image,
    run_cli,
    save_image,
    write_labeled_dataset,
)

from rmvit.core.geometry import Size
from rmvit.datasets.layouts import open_dataset
from rmvit.evaluation.hard_composites import build_hard_composites, expose_layer


def write_hard_sources():
    """Write white people and dark backgrounds, so that brightness reveals alpha."""
    write_labeled_dataset("people", 4)
    for index in range(4):
        save_image(
            f"people/image/p{index}.jpg", np.full_like(load_image("people/image/p0.jpg"), 255)
        )
        save_image(f"backgrounds/r{index}.png", np.full((40, 60, 3), 20, np.uint8))
    return open_dataset("folder", Path("people")), open_dataset("backgrounds", Path("backgrounds"))


def test_hard_composites_depend_only_on_seed():
    sources, contents = write_hard_sources(), []
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        build_hard_composites(*sources, Path(name), Size(54, 96), 2, seed, 4)
        contents.append([Path(name, file).read_bytes() for file in list_files(name)])
    assert contents[0] == contents[1] != contents[2]


def test_hard_composites_have_disjoint_splits_and_exact_alpha():
    write_hard_sources()
    Path("list.txt").write_text("r0\nr1\nr3\n")
    options = "--hard --clips 20 --frames 3 --size 192x108 --background-list list.txt"
    assert run_cli("composites", "people", "backgrounds", "set", *options.split()).returncode == 0
    sources = []
    for split in ("tuning", "test"):
        clips = open_dataset("composites", Path("set", split))
        assert (
            len({(clip.name.split("-")[0], clip.alpha.read([0])[0].shape) for clip in clips}) == 10
        )
        sources.append({name for clip in clips for name in clip.name.split("_")[1:]})
        for clip in clips:
            (rgb,), (alpha,) = clip.image.read([2]), clip.alpha.read([2])
            assert alpha.shape in ((108, 192), (72, 128)) and alpha.max() == 255
            residual = rgb - (20 + 235 / 255 * alpha[..., None])
            assert 0.3 < residual.std() < 2.2 and abs(residual).max() < 12
    assert not sources[0] & sources[1]
    assert sources[0] | sources[1] == {"p0", "p1", "p2", "p3", "r0", "r1", "r3"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--clips 4", "--clips 4 requires --hard"),
        ("--extra-people people", "both have p0"),
        ("--hard --match p0", "got 4 and 1"),
    ],
)
def test_composites_rejects_invalid_options(options, message):
    write_hard_sources()
    assert message in run_cli("composites", "people", "backgrounds", "set", *options.split()).stderr
    assert not Path("set").exists()


def test_expose_layer_averages_premultiplied_positions():
    layer = np.tile(np.float32([200, 100, 0, 1]), (1, 2, 1))
    transforms = [np.array([[1.0, 0, x], [0, 1, 1]]) for x in (2, 3)]
    expected = np.zeros((3, 8, 4))
    expected[1, 2:5] = np.outer([0.5, 1, 0.5], layer[0, 0])
    np.testing.assert_array_equal(expose_layer(layer, transforms, Size(3, 8)), expected)
