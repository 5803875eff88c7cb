"""The training loop: initializes or resumes a run, logs it, and saves weights and checkpoints."""

import functools
import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import msgspec
import torch
from torch.utils.tensorboard import SummaryWriter

from rmvit.core.atomic_write import wrap_write_errors
from rmvit.core.errors import OptionError, OutputError
from rmvit.core.validation import parse_struct
from rmvit.model.network import RMViT
from rmvit.model.serialization import load_network, serialize_network
from rmvit.training.checkpoint import restore_checkpoint, save_checkpoint
from rmvit.training.dataset_cache import DatasetCache, open_datasets
from rmvit.training.distillation import TEACHER_REPOSITORY, Teacher
from rmvit.training.distributed import ProcessGroup, join_process_group
from rmvit.training.pretrained import BACKBONE_REPOSITORY, download_weights, load_backbone
from rmvit.training.recipe import Recipe
from rmvit.training.schedule import Schedule, ScheduledStep
from rmvit.training.synthesis.batch_generator import BatchGenerator, TrainingBatch
from rmvit.training.trainer import Counters, Trainer, uses_bf16
from rmvit.training.validation import score_holdout
from rmvit.weights.architecture import Architecture
from rmvit.weights.tensor_file import read_tensor_file
from rmvit.weights.weights_file import Weights

CHECKPOINT_FILENAME = "checkpoint.safetensors"
LAST_FILENAME, BEST_FILENAME = "last.safetensors", "best.safetensors"
INITIAL_SAVE_SECONDS = 10.0  # reserved for the final save, until a save has been timed


@dataclass(frozen=True)
class StepReport:
    """The result of one training step."""

    scheduled_step: ScheduledStep
    total_step_count: int
    loss_terms: dict[str, float]  # empty if the step was skipped
    counters: Counters
    device: str


class _TrainingMetadata(msgspec.Struct):
    """The fields of `Weights.training` that a new run inherits."""

    step: Annotated[int, msgspec.Meta(ge=0)]
    frames: Annotated[int, msgspec.Meta(ge=0)]


@dataclass(frozen=True)
class InitialWeights:
    """The files that a run starts from. A checkpoint in the run directory takes precedence."""

    backbone: Path | None = None  # timm's file; downloaded if None
    weights: Path | None = None
    continue_schedule: bool = False  # start at the step at which `weights` were written
    teacher: Path | None = None  # DINOv2's file; downloaded if None

    def build_network(self, recipe: Recipe) -> tuple[RMViT, Counters]:
        """Return the network and the counters of a new run."""
        if self.weights is None:
            if self.continue_schedule:
                raise OptionError("--continue needs --weights")
            network = RMViT(recipe.architecture)
            if recipe.backbone:
                path = self.backbone or download_weights(BACKBONE_REPOSITORY, "--backbone")
                load_backbone(network.encoder, path)
            return network, Counters()
        weights = Weights.read(self.weights)
        stored = parse_struct(Architecture, weights.architecture, "architecture")
        architecture = recipe.resolve_architecture(stored, self.weights)
        network = load_network(replace(weights, architecture=msgspec.to_builtins(architecture)))
        metadata = parse_struct(_TrainingMetadata, weights.training, f"{self.weights}: training")
        step = metadata.step if self.continue_schedule else 0
        return network, Counters(step=step, frames=metadata.frames)


def _create_trainer(
    recipe: Recipe, run_directory: Path, initial_weights: InitialWeights, group: ProcessGroup
) -> Trainer:
    """Restore the checkpoint in `run_directory`, or else start from `initial_weights`."""
    teacher = None
    if recipe.uses_distillation:
        path = initial_weights.teacher or download_weights(TEACHER_REPOSITORY, "--teacher")
        use_bf16 = uses_bf16(recipe, group.device)
        teacher = Teacher(path, group.device, use_bf16, run_directory / "features")
    torch.manual_seed(recipe.seed)
    if not (path := run_directory / CHECKPOINT_FILENAME).exists():
        network, counters = initial_weights.build_network(recipe)
        return Trainer(network, recipe, group, counters, teacher)
    table = read_tensor_file(path, "checkpoint")[1]["architecture"]
    stored = parse_struct(Architecture, table, f"{path}: architecture")
    architecture = recipe.resolve_architecture(stored, path)
    trainer = Trainer(RMViT(architecture), recipe, group, Counters(), teacher)
    restore_checkpoint(trainer, path)
    return trainer


def _check_no_weights_exist(run_directory: Path) -> None:
    """Raise if a new run would replace weights, which may be its own `--weights`."""
    for path in (run_directory / LAST_FILENAME, run_directory / BEST_FILENAME):
        if path.exists():
            raise OutputError(
                f"{path} exists without a {CHECKPOINT_FILENAME} to resume from, and is never "
                "overwritten; name a new run directory, and pass that file with --weights"
            )


def _check_start_step(
    step: int, step_count: int, has_checkpoint: bool, run_directory: Path
) -> None:
    """Raise if `step` is outside the schedule. A completed run may be started again."""
    if not has_checkpoint and step >= step_count:
        raise OptionError(
            f"--continue has nothing to train: --weights were written at step {step}, and the "
            f"recipe ends at step {step_count}; omit --continue, or lengthen the recipe"
        )
    if step > step_count:
        raise OptionError(
            f"{run_directory / CHECKPOINT_FILENAME} is at step {step}, but the recipe ends at step "
            f"{step_count}; lengthen the recipe, or name a new run directory"
        )


def run_training(
    recipe: Recipe,
    data_root: Path,
    run_directory: Path,
    initial_weights: InitialWeights | None = None,
    device: str = "auto",
    minutes: float | None = None,
    progress: Callable[[StepReport], None] = lambda report: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Counters:
    """Train until the schedule ends, and return the final counters.

    Args:
        recipe: The data, schedule and hyperparameters.
        data_root: The base directory of the recipe's paths, a pack, or a directory of packs.
        run_directory: Receives weights, checkpoints and logs. Its checkpoint, if any, is resumed.
        initial_weights: The files that a new run starts from.
        device: "auto", "cpu" or "cuda".
        minutes: A time limit; the run saves and returns before it expires.
        progress: Called on rank 0 after each step.
        should_stop: Polled after each step; the run saves and returns when it is true.
    """
    if minutes is not None and math.isnan(minutes):
        raise OptionError("minutes must be a number, got nan")
    deadline = time.monotonic() + 60 * (math.inf if minutes is None else minutes)
    if not (has_checkpoint := (run_directory / CHECKPOINT_FILENAME).exists()):
        _check_no_weights_exist(run_directory)
    datasets = open_datasets(recipe, data_root)
    with ExitStack() as stack:
        group = stack.enter_context(join_process_group(device))
        trainer = _create_trainer(recipe, run_directory, initial_weights or InitialWeights(), group)
        dataset_cache = DatasetCache(
            recipe, datasets, group.device, run_directory / "foregrounds", trainer.teacher
        )
        schedule = Schedule(recipe, dataset_cache.training_clips, group.world_size)
        generator = BatchGenerator(recipe, dataset_cache)
        counters, writer = trainer.counters, None
        _check_start_step(counters.step, len(schedule), has_checkpoint, run_directory)
        if group.rank == 0:
            with wrap_write_errors(board_directory := run_directory / "board"):
                writer = SummaryWriter(board_directory, purge_step=counters.step + 1)
            stack.enter_context(writer)
        if group.reduce_any(has_checkpoint and not (run_directory / LAST_FILENAME).exists()):
            _save_run(trainer, dataset_cache, run_directory, writer)

        @functools.lru_cache(1)
        def get_batch(step_index: int) -> TrainingBatch:
            step = schedule[min(step_index, len(schedule) - 1)]
            return generator.generate_batch(step.batch, (*step.stream, group.rank), step.iteration)

        save_seconds = INITIAL_SAVE_SECONDS
        while counters.step < len(schedule):
            start_time, step = time.monotonic(), schedule[counters.step]
            prefetch_batch = functools.partial(get_batch, counters.step + 1)
            terms = trainer.run_step(step, get_batch(counters.step), prefetch_batch)
            end_time = time.monotonic()
            counters.seconds += end_time - start_time
            if writer:
                for name, value in terms.items():
                    writer.add_scalar(f"{step.batch.task}/{name}", value, counters.step)
                writer.add_scalar("rate", step.learning_rate, counters.step)
                progress(
                    StepReport(step, len(schedule), terms, replace(counters), str(group.device))
                )
            step_seconds = counters.seconds / max(1, counters.updates)
            is_timed_out = end_time + 2 * step_seconds + save_seconds > deadline
            is_last = group.reduce_any(is_timed_out or should_stop())
            if is_last or counters.step == len(schedule) or counters.step % recipe.save_every == 0:
                if not has_checkpoint:  # a killed run must not leave weights without a checkpoint
                    save_checkpoint(trainer, run_directory / CHECKPOINT_FILENAME)
                    has_checkpoint = True
                _save_run(trainer, dataset_cache, run_directory, writer)
                save_seconds = max(2.0, 1.5 * (time.monotonic() - end_time))
            if is_last:
                break
        return counters


def _save_run(
    trainer: Trainer, dataset_cache: DatasetCache, run_directory: Path, writer: SummaryWriter | None
) -> None:
    """Write the weights, then the checkpoint: a run killed between the two rewrites the weights."""
    counters, network, names = trainer.counters, trainer.averaged_network, [LAST_FILENAME]
    if dataset_cache.holdout_clips:
        mad, images = score_holdout(network, dataset_cache, trainer.process_group)
        if counters.best is None or mad < counters.best:
            counters.best = mad
            names.append(BEST_FILENAME)
        if writer:
            writer.add_scalar("holdout/MAD", mad, counters.step)
            for index, image in enumerate(images):
                writer.add_image(f"holdout/{index}", image, counters.step)
    if trainer.process_group.rank == 0:
        weights = serialize_network(network, {"step": counters.step, "frames": counters.frames})
        for name in names:
            weights.write(run_directory / name)
    save_checkpoint(trainer, run_directory / CHECKPOINT_FILENAME)
