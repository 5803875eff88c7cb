from pathlib import Path

import pytest
import torch
from msgspec.structs import replace
from support import list_files, run_cli, write_labeled_dataset

from rmvit import RmvitError
from rmvit.core.options import BUNDLED_WEIGHTS_PATH
from rmvit.datasets.layouts import open_dataset
from rmvit.model.serialization import load_network
from rmvit.training import loop
from rmvit.training.loop import run_training
from rmvit.training.recipe import RECIPE_DIRECTORY, Loss, read_recipe
from rmvit.training.trainer import Objective
from rmvit.weights.architecture import Architecture
from rmvit.weights.weights_file import Weights

TINY_TOML = (RECIPE_DIRECTORY / "tiny.toml").read_text()


def test_gpu_recipe_inherits_cpu_recipe_data():
    cpu, gpu = read_recipe("cpu-edges"), read_recipe("gpu")
    assert (gpu.data, gpu.scene, gpu.loss) == (cpu.data, cpu.scene, cpu.loss)
    assert gpu.stage != cpu.stage


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps =", "stepz =", r"stage\[0\]: unknown key 'stepz'; did you mean 'steps'"),
        ("clips = 2", 'clips = "2"', "clips: expected `int`, got '2'"),
        ("size = [64, 48]", "size = [64]", r"size: expected `array` of length 2, got \[64\]"),
        ("{ people = 1 }", "{ peeple = 1 }", "unknown data 'peeple'; did you mean 'people'"),
        ("holdout = 0.2", 'layout = "koko"', "unknown layout 'koko'"),
        ("clips = 2", "clips = 0", r"batch\[0\].clips: expected `int` >= 1, got 0"),
        ("holdout = 0.2", "holdout = nan", "data.people.holdout: expected `float` >= 0.0, got nan"),
        ("version = 1", "explicit_filter_fields = []", "unknown key 'explicit_filter_fields'"),
        ("steps =", "loss = { l2 = 1 }\nsteps =", r"stage\[0\].loss: unknown key 'l2'"),
        ("holdout = 0.2", "holdot = 0.2", "data.people: unknown key 'holdot'; did you mean"),
        ("clips = 2", 'clips = 2\ntask = "mating"', "task: unknown value 'mating'; did you mean"),
        ("clips = 2", "", r"batch\[0\]: .*missing required field `clips`"),
        (
            "version = 1",
            "architecture.stages = [[], [{ width = 4, dept = 1 }], [], [], []]",
            r"stages\[1\]\[0\]: block: unknown key 'dept'; did you mean 'depth'",
        ),
        ("version = 1", "version = 2", "upgrade rmvit"),
        ("version = 1", "version = ", "as UTF-8 TOML"),
        ("version = 1", 'extends = "mine"', "extends unknown shipped recipe"),
    ],
)
def test_read_recipe_names_invalid_value(old, new, message):
    Path("mine.toml").write_text(TINY_TOML.replace(old, new))
    with pytest.raises(RmvitError, match=message):
        read_recipe("mine.toml")


def test_read_recipe_accepts_bom_and_crlf():
    Path("mine.toml").write_text(TINY_TOML, "utf-8-sig", newline="\r\n")
    assert read_recipe("mine.toml") == read_recipe("tiny")


def test_missing_directory_fails_before_writing():
    result = run_cli("train", "paper", "run")
    assert (
        result.stderr == f"rmvit: {Path('VideoMatte240K/train')}: no such directory\n"
        and not list_files()
    )


def test_paper_recipe_matches_published_values():
    paper = read_recipe("paper")
    assert paper.loss == Loss(1, 1 / 5, 5, 0, 0, 0)
    assert paper.mixed_precision and paper.weight_decay == 0
    stage_summaries = [
        (s.epochs, [(b.frames, b.size[0], b.guided, b.downsample) for b in s.batch[:2]])
        for s in paper.stage
    ]
    assert stage_summaries == [
        (20, [(20, 512, False, 1)] * 2),
        (3, [(10, 512, False, 1), (3, 2048, False, 1)]),
        (10, [(1, 2048, True, 0.25)] * 2),
        (2, [(1, 1024, True, 1)] * 2),
    ]


def test_reduced_paper_recipe_runs_every_stage(monkeypatch):
    paper = read_recipe("paper")

    def reduce_batch(batch):
        side = {512: 34, 1024: 40, 2048: 136}[batch.size[0]]
        return replace(
            batch,
            size=(side, side),
            frames={20: 4, 10: 3, 3: 2, 1: 1}[batch.frames],
            clips=min(2, batch.clips),
        )

    stages = tuple(
        replace(s, epochs=1, batch=tuple(map(reduce_batch, s.batch))) for s in paper.stage
    )
    reduced_recipe = replace(
        paper,
        stage=stages,
        backbone=False,
        data={k: replace(v, holdout=0) for k, v in paper.data.items()},
    )
    clips = open_dataset("folder", write_labeled_dataset("set", 1))
    monkeypatch.setattr(loop, "open_datasets", lambda *_: dict.fromkeys(paper.data, clips))
    calls, reports, forward = [], [], Objective.forward

    def record_forward(self, *arguments):
        hook = self.network.register_forward_hook(
            lambda _, inputs, result: calls.append(
                (inputs[0].shape[0], inputs[0].shape[-1], *inputs[2:], result.logit.shape[-1])
            )
        )
        with hook:
            return forward(self, *arguments)

    monkeypatch.setattr(Objective, "forward", record_forward)
    run_training(reduced_recipe, Path(), Path("run"), device="cpu", progress=reports.append)
    matting, segmentation = {"l1", "laplacian", "coherence"}, {"segmentation"}
    assert [set(report.loss_terms) for report in reports] == [matting, matting, segmentation] * 8
    # Frames, size, k, whether the filter ran, and the size that the network saw.
    assert [step for index, step in enumerate(calls) if index % 3 < 2] == [
        *[(4, 34, 1, False, 34)] * 4,
        *[(3, 34, 1, False, 34), (2, 136, 1, False, 136)] * 2,
        *[(1, 136, 0.25, True, 34)] * 4,
        *[(1, 40, 1, True, 40)] * 4,
    ]
    assert (
        torch.tensor([value for report in reports for value in report.loss_terms.values()])
        .isfinite()
        .all()
    )


COLOR_ARCHITECTURE = Architecture(guided_filter="color", guide_epsilon=1e-4)


@pytest.mark.parametrize("name", sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.toml")))
def test_shipped_recipe_accepts_bundled_and_color_filter_weights(name):
    bundled = load_network(Weights.read(BUNDLED_WEIGHTS_PATH)).architecture
    for stored in (bundled, COLOR_ARCHITECTURE):
        assert read_recipe(name).resolve_architecture(stored, Path("weights")) == stored


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("cbam = true", ("color", 1e-4)),
        ('guided_filter = "grey"', ("grey", 1e-4)),
        ("guide_epsilon = 1e-5", ("color", 1e-5)),
    ],
)
def test_resolve_architecture_inherits_each_unset_filter_field(entry, expected):
    Path("mine.toml").write_text(f'extends = "tiny"\n[architecture]\n{entry}')
    actual = read_recipe("mine.toml").resolve_architecture(COLOR_ARCHITECTURE, Path("weights"))
    assert (actual.guided_filter, actual.guide_epsilon) == expected


def test_resolve_architecture_rejects_different_layers():
    with pytest.raises(RmvitError, match=r"weights and the recipe differ in architecture \(cbam\)"):
        read_recipe("tiny").resolve_architecture(Architecture(cbam=False), Path("weights"))
