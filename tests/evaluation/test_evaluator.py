import json
from pathlib import Path

import numpy as np
import pytest
from support import (
    load_image,
    make_quadrants,
    run_cli,
    save_image,
    write_labeled_dataset,
)

import rmvit
from rmvit.core.geometry import Size
from rmvit.datasets.layouts import open_dataset
from rmvit.evaluation.composites import build_composites
from rmvit.evaluation.evaluator import create_file_predictor, evaluate_clips
from rmvit.evaluation.metrics import compute_mad


def test_evaluate_command_scores_public_matter(sample_frames):
    target = np.zeros((48, 64), np.uint8)
    for name, image in (
        ("a-1", sample_frames[0][:384:8, :384:6]),
        ("a-2", make_quadrants()),
        ("b-1", make_quadrants()),
    ):
        save_image(f"set/image/{name}.png", image)
        save_image(f"set/alpha/{name}.png", target)
    result = run_cli("evaluate", "set", "--json", "scores.json", "--sheet", "worst.png")
    scores = json.loads(Path("scores.json").read_text())
    expected = compute_mad(rmvit.Matter().alpha(load_image("set/image/a-1.png")), target)
    assert (
        scores["clips"]["a-1"]["MAD"] == pytest.approx(expected)
        and f"{expected:.2f}" in result.stdout
    )
    assert [scores["groups"][name]["frames"] for name in "ab"] == [2, 1]
    assert scores["overall"]["all"]["MAD"] == pytest.approx(
        np.mean([c["MAD"] for c in scores["clips"].values()])
    )
    assert load_image("worst.png").shape[0] == 3 * 244
    assert "exists; use --overwrite" in run_cli("evaluate", "set", "--json", "scores.json").stderr


def test_file_predictor_reads_external_mattes():
    save_image("backgrounds/a.png", make_quadrants(90, 90))
    people = open_dataset("folder", write_labeled_dataset("people", 2))
    backgrounds = open_dataset("backgrounds", Path("backgrounds"))
    build_composites(people, backgrounds, Path("set"), Size(54, 96), 3, 0)
    clips = open_dataset("composites", Path("set"), "static/*")
    for clip in clips:
        for index, alpha in enumerate(clip.alpha.read(range(3))):
            save_image(f"mattes/{clip.name}/{index}.png", alpha if index < 2 else ~alpha)
    frames = evaluate_clips(clips, create_file_predictor(Path("mattes"))).frame_scores["static/p1"]
    assert [frame["IoU"] for frame in frames] == [100, 100, 0]
    Path("mattes/static/p1/2.png").unlink()
    with pytest.raises(rmvit.InputError, match="p1 has 2 frames, not 3"):
        evaluate_clips(clips, create_file_predictor(Path("mattes")))
