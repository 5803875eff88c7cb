from pathlib import Path

import numpy as np
from support import (
    list_files,
    make_quadrants,
    save_image,
    write_labeled_dataset,
)

from rmvit.core.geometry import Size
from rmvit.datasets.layouts import open_dataset
from rmvit.evaluation.composites import build_composites


def build_test_set(output_directory, seed):
    save_image("backgrounds/a.png", make_quadrants(90, 90))
    people, backgrounds = (
        open_dataset("folder", write_labeled_dataset("people", 2)),
        open_dataset("backgrounds", Path("backgrounds")),
    )
    build_composites(people, backgrounds, Path(output_directory), Size(54, 96), 3, seed)
    return [Path(output_directory, name).read_bytes() for name in list_files(output_directory)]


def test_composites_are_seeded_static_and_moving():
    assert build_test_set("a", 1) == build_test_set("b", 1) != build_test_set("c", 2)
    clips = open_dataset("composites", Path("a"))
    assert [clip.name for clip in clips] == ["motion/p0", "motion/p1", "static/p0", "static/p1"]
    for clip in clips:
        for first, last in (clip.image.read([0, 2]), clip.alpha.read([0, 2])):
            assert first.shape[:2] == (54, 96)
            assert np.array_equal(first, last) == clip.name.startswith("static")
