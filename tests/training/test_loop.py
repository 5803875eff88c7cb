import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from support import find_free_port, make_quadrants, run_cli, write_labeled_dataset
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rmvit
from rmvit.core.errors import OptionError, OutputError, TrainingError
from rmvit.core.options import BUNDLED_WEIGHTS_PATH
from rmvit.model.network import RMViT
from rmvit.model.serialization import serialize_network
from rmvit.training import trainer
from rmvit.training.loop import CHECKPOINT_FILENAME, InitialWeights, run_training
from rmvit.training.recipe import RECIPE_DIRECTORY, read_recipe
from rmvit.training.synthesis.batch_generator import BatchGenerator
from rmvit.weights.tensor_file import read_tensor_file
from rmvit.weights.weights_file import Weights

TINY_RECIPE = read_recipe("tiny")


@pytest.fixture(autouse=True)
def write_dataset(use_temporary_directory):
    write_labeled_dataset("set", 12)


def run_recipe(run_directory="run", recipe=TINY_RECIPE, device="cpu", **options):
    return run_training(recipe, Path("set"), Path(run_directory), device=device, **options)


def make_recipe(steps, **changes):
    return replace(TINY_RECIPE, stage=(replace(TINY_RECIPE.stage[0], steps=steps),), **changes)


def read_checkpoint(run_directory):
    return read_tensor_file(Path(run_directory, CHECKPOINT_FILENAME), "checkpoint")


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        pytest.param(
            "cuda",
            marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
        ),
    ],
)
def test_training_reduces_loss_and_writes_loadable_weights(device):
    losses = []
    run_recipe(
        recipe=make_recipe(16, save_every=8),
        device=device,
        progress=lambda report: losses.append(sum(report.loss_terms.values())),
    )
    assert np.mean(losses[-5:]) < 0.9 * np.mean(losses[:5])
    for name in ("last", "best"):
        assert rmvit.Matter(f"run/{name}.safetensors").alpha(make_quadrants()).shape == (48, 64)
    events = EventAccumulator("run/board").Reload()
    assert len(events.Scalars("matting/l1")) == 16 and events.Tags()["images"]
    best = min(events.Scalars("holdout/MAD"), key=lambda event: event.value)
    assert Weights.read(Path("run/best.safetensors")).training["step"] == best.step


def test_killed_run_resumes_exactly():
    def interrupt_run(report):
        if report.counters.step == 5:  # two steps past a checkpoint, with a state carried over it
            raise SystemExit

    run_recipe("uninterrupted")
    with pytest.raises(SystemExit):
        run_recipe("resumed", progress=interrupt_run)
    assert read_checkpoint("resumed")[1]["counters"]["step"] == 3
    run_recipe("resumed")
    uninterrupted, resumed = read_checkpoint("uninterrupted")[0], read_checkpoint("resumed")[0]
    assert {name.split("/")[0] for name in uninterrupted} == {
        "network",
        "average",
        "optimiser",
        "memory",
    }
    assert [
        name for name in uninterrupted if not np.array_equal(uninterrupted[name], resumed[name])
    ] == []


def test_continue_resumes_schedule_from_weights_file():
    assert run_recipe("first", minutes=0).step == 1
    steps = []
    initial_weights = InitialWeights(weights=Path("first/last.safetensors"), continue_schedule=True)
    counters = run_recipe(
        "second",
        initial_weights=initial_weights,
        progress=lambda report: steps.append(report.counters.step),
    )
    assert steps == [2, 3, 4, 5, 6] and counters.frames == 6 * 4


def write_weights(path, training):
    weights = Weights.read(BUNDLED_WEIGHTS_PATH)
    Weights(weights.tensors, weights.graph, weights.architecture, training).write(Path(path))
    return Path(path)


@pytest.mark.parametrize(
    ("training", "message"),
    [
        ({"step": 6, "frames": 0}, "written at step 6, and the recipe ends at step 6"),
        ({"step": 7, "frames": 0}, "written at step 7, and the recipe ends at step 6"),
        ({"step": -1, "frames": 0}, "training.step: expected `int` >= 0, got -1"),
        ({"frames": 0}, "missing required field `step`"),
    ],
)
def test_continue_outside_schedule_raises_and_writes_nothing(training, message):
    path = write_weights("start.safetensors", training)
    with pytest.raises(OptionError, match=message):
        run_recipe(initial_weights=InitialWeights(weights=path, continue_schedule=True))
    assert not Path("run").exists()


def test_completed_run_restores_missing_weights_and_rejects_shorter_recipe():
    run_recipe(recipe=make_recipe(2))
    expected = Weights.read(path := Path("run/last.safetensors")).compute_digest()
    path.unlink()
    assert run_recipe(recipe=make_recipe(2)).updates == 2
    assert Weights.read(path).compute_digest() == expected
    with pytest.raises(OptionError, match="is at step 2, but the recipe ends at step 1"):
        run_recipe(recipe=make_recipe(1))


@pytest.mark.parametrize("name", ["last", "best"])
def test_new_run_does_not_overwrite_existing_weights(name):
    path = write_weights(f"run/{name}.safetensors", {"step": 1, "frames": 0})
    expected = path.read_bytes()
    for initial_weights in (None, InitialWeights(weights=path)):
        with pytest.raises(OutputError, match=f"{name}.safetensors exists without a checkpoint"):
            run_recipe(initial_weights=initial_weights)
    assert path.read_bytes() == expected


def test_run_killed_during_first_save_resumes(monkeypatch):
    write = Weights.write

    def write_and_exit(self, path):
        write(self, path)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Weights, "write", write_and_exit)
        run_recipe(recipe=make_recipe(2, save_every=1))
    assert run_recipe(recipe=make_recipe(2)).updates == 2


def test_run_directory_that_is_a_file_raises_output_error():
    Path("run").write_text("text")
    with pytest.raises(OutputError, match="cannot write run"):
        run_recipe()


def test_nan_minutes_raises_option_error():
    with pytest.raises(OptionError, match="minutes must be a number, got nan"):
        run_recipe(minutes=float("nan"))


def test_non_finite_steps_are_skipped_up_to_limit(monkeypatch):
    nan_iterations, generate_batch = {1}, BatchGenerator.generate_batch

    def generate_nan_batch(self, batch, key, iteration):
        inputs = generate_batch(self, batch, key, iteration)
        return (
            inputs._replace(frames=inputs.frames * float("nan"))
            if iteration in nan_iterations
            else inputs
        )

    monkeypatch.setattr(BatchGenerator, "generate_batch", generate_nan_batch)
    assert run_recipe(recipe=make_recipe(3)).skipped == 1
    assert all(np.isfinite(array).all() for array in read_checkpoint("run")[0].values())
    nan_iterations |= {2, 3}
    monkeypatch.setattr(trainer, "MAX_CONSECUTIVE_SKIPS", 3)
    with pytest.raises(TrainingError, match="3 steps in a row were not finite, up to step 4"):
        run_recipe("other", make_recipe(9, save_every=9))


RANK_SCRIPT = """
import os, sys
sys.modules.update(av=None, openvino=None)  # a training host may lack these
import torch
from rmvit.cli import main
from rmvit.training.trainer import Trainer

run_step = Trainer.run_step
def record_step(self, step, inputs, prefetch_batch):
    terms = run_step(self, step, inputs, prefetch_batch)
    weights = torch.cat([p.detach().flatten() for p in self.network.parameters()])
    torch.save((weights, inputs.frames), f"rank{self.process_group.rank}.pt")
    return terms
Trainer.run_step = record_step
main()
"""


def test_two_ranks_see_different_data_and_keep_equal_weights():
    Path("rank.py").write_text(RANK_SCRIPT)
    port = find_free_port()
    launch = (
        f"-m torch.distributed.run --master-addr 127.0.0.1 --master-port {port} --nproc-per-node 2"
    )
    arguments = f"{launch} rank.py train tiny run --data set --device cpu".split()
    loopback = {**os.environ, "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    subprocess.run([sys.executable, *arguments], env=loopback, check=True)
    (first, frames), (second, other_frames) = (torch.load(f"rank{rank}.pt") for rank in (0, 1))
    assert torch.equal(first, second) and not torch.equal(frames, other_frames)
    assert read_checkpoint("run")[1]["counters"]["frames"] == 2 * 6 * 4


def write_color_filter_weights():
    architecture = replace(TINY_RECIPE.architecture, guided_filter="color", guide_epsilon=1e-4)
    path = Path("color.safetensors")
    serialize_network(RMViT(architecture), {"step": 0, "frames": 0}).write(path)
    return path


def read_saved_filters(run_directory):
    """Return the distinct filter settings of a run's weights and checkpoint."""
    weights = Weights.read(Path(run_directory, "last.safetensors"))
    architectures = weights.architecture, read_checkpoint(run_directory)[1]["architecture"]
    return {(fields["guided_filter"], fields["guide_epsilon"]) for fields in architectures}


def test_run_inherits_filter_from_weights_and_on_resume():
    initial_weights = InitialWeights(weights=write_color_filter_weights())
    stage = TINY_RECIPE.stage[0]
    batch = replace(stage.batch[0], size=(96, 72), downsample=0.5, guided=True)
    recipe = replace(TINY_RECIPE, stage=(replace(stage, steps=2, batch=(batch,)),))
    assert run_recipe(recipe=recipe, initial_weights=initial_weights, minutes=0).step == 1
    assert read_saved_filters("run") == {("color", 1e-4)}
    assert run_recipe(recipe=recipe).updates == 2
    assert read_saved_filters("run") == {("color", 1e-4)}


def test_recipe_filter_overrides_weights_and_checkpoint():
    table = '[architecture]\nguided_filter = "grey"\nguide_epsilon = 1e-5\n'
    Path("grey.toml").write_text((RECIPE_DIRECTORY / "tiny.toml").read_text() + table)
    options = "--data", "set", "--weights", write_color_filter_weights(), "--minutes", 0
    assert run_cli("train", "grey.toml", "run", *options, "--device", "cpu").returncode == 0
    assert read_saved_filters("run") == {("grey", 1e-5)}
    architecture = replace(TINY_RECIPE.architecture, guided_filter="color")
    assert run_recipe(recipe=make_recipe(2, architecture=architecture)).step == 2
    assert read_saved_filters("run") == {("color", 1e-5)}
