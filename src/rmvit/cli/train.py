"""`rmvit train`, `samples`, `pack` and `ablate`."""

import itertools
import os
import signal
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from rmvit.cli.console import print_message, print_table, show_item_progress, show_progress_bar
from rmvit.cli.options import JsonOption, LayoutOption, OverwriteOption, write_json
from rmvit.core.errors import Cancelled
from rmvit.core.options import BUNDLED_WEIGHTS_PATH

if TYPE_CHECKING:
    from rmvit.training.loop import InitialWeights
    from rmvit.training.recipe import Recipe

RecipeArgument = Annotated[
    str,
    Argument(
        metavar="RECIPE",
        help="A TOML file, or paper, cpu, cpu-again, cpu-last, cpu-edges, cpu-video, gpu or tiny.",
    ),
]
DataOption = Annotated[
    Path, Option(help="The base directory of the recipe's paths, a pack, or a directory of packs.")
]
BackboneOption = Annotated[
    Path | None, Option(help="The ImageNet backbone's file, instead of a download.")
]
TeacherOption = Annotated[
    Path | None, Option(help="DINOv2's file for distillation, instead of a download.")
]
TrainingDeviceOption = Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where to train.")]


def _train_with_progress(
    recipe: "Recipe",
    data_root: Path,
    run_directory: Path,
    initial_weights: "InitialWeights",
    device: str,
    minutes: float | None = None,
) -> bool:
    """Call `run_training` with a progress bar. Return whether SIGINT or SIGTERM stopped it."""
    from rmvit.training.loop import LAST_FILENAME, StepReport, run_training

    stop_event, mean_loss = threading.Event(), None

    def show_step(report: StepReport) -> None:
        nonlocal mean_loss
        loss = sum(report.loss_terms.values())
        mean_loss = loss if mean_loss is None else 0.98 * mean_loss + 0.02 * loss
        title = f"{report.scheduled_step.stage.name} on {report.device}"
        detail = f"loss {mean_loss:.3f}, {report.counters.skipped} skipped"
        update_bar(title, report.counters.step, report.total_step_count, detail)

    with ExitStack() as stack:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            previous_handler = signal.signal(signal_number, lambda *_: stop_event.set())
            stack.callback(signal.signal, signal_number, previous_handler)
        update_bar = stack.enter_context(show_progress_bar())
        arguments = recipe, data_root, run_directory, initial_weights, device, minutes
        counters = run_training(*arguments, show_step, stop_event.is_set)
    if os.environ.get("RANK", "0") == "0":
        print_message(
            f"step {counters.step}, {counters.frames} frames seen, {counters.skipped} steps "
            f"skipped; weights are in {run_directory / LAST_FILENAME}"
        )
    return stop_event.is_set()


def train(
    recipe_name: RecipeArgument,
    run_directory: Annotated[Path, Argument(help="Holds the run. An existing run is resumed.")],
    data: DataOption = Path(),
    minutes: Annotated[float | None, Option(min=0, help="Save and stop within this time.")] = None,
    weights: Annotated[
        Path | None, Option(help="Start from these weights; `bundled` names rmvit's own.")
    ] = None,
    continue_schedule: Annotated[
        bool, Option("--continue", help="Start at the step where --weights were written.")
    ] = False,
    backbone: BackboneOption = None,
    teacher: TeacherOption = None,
    device: TrainingDeviceOption = "auto",
) -> None:
    """Train or fine-tune weights. Ctrl-C saves and stops; the same command resumes."""
    start_time = time.monotonic()  # --minutes includes the import of torch
    from rmvit.training.loop import InitialWeights
    from rmvit.training.recipe import read_recipe

    weights = BUNDLED_WEIGHTS_PATH if str(weights) == "bundled" else weights
    initial_weights = InitialWeights(backbone, weights, continue_schedule, teacher)
    minutes = minutes and minutes - (time.monotonic() - start_time) / 60
    recipe = read_recipe(recipe_name)
    _train_with_progress(recipe, data, run_directory, initial_weights, device, minutes)


def samples(
    recipe_name: RecipeArgument,
    sheet: Annotated[Path, Argument(help="The .png or .jpg to write.")],
    data: DataOption = Path(),
    iteration: Annotated[int, Option("--turn", min=0, help="The index of the batch to draw.")] = 0,
    overwrite: OverwriteOption = False,
) -> None:
    """Draw a sheet of augmented training samples. It has a row for each of a recipe's batches."""
    from rmvit.core.contact_sheet import get_sheet_format, write_contact_sheet
    from rmvit.core.output_paths import check_outputs_writable
    from rmvit.training.dataset_cache import list_recipe_files
    from rmvit.training.recipe import read_recipe
    from rmvit.training.synthesis.preview import render_preview_rows

    recipe = read_recipe(recipe_name)
    check_outputs_writable([sheet], list_recipe_files(recipe, data), overwrite)
    get_sheet_format(sheet)
    write_contact_sheet(sheet, render_preview_rows(recipe, data, iteration))


def pack(
    recipe_name: RecipeArgument,
    output_directory: Annotated[Path, Argument(help="Where to write the packs.")],
    data: DataOption = Path(),
    megabytes: Annotated[float, Option(min=0.01, help="The maximum size of one file.")] = 40,
) -> None:
    """Pack a recipe's data into small files that train alone or together."""
    from rmvit.training.packing import pack_datasets
    from rmvit.training.recipe import read_recipe

    with show_item_progress("clips") as progress:
        paths = pack_datasets(read_recipe(recipe_name), data, output_directory, megabytes, progress)
    byte_count = sum(path.stat().st_size for path in paths)
    print_message(f"{output_directory}: {len(paths)} packs, {byte_count / 1e6:.1f} MB")


def ablate(
    recipe_name: RecipeArgument,
    output_directory: Annotated[Path, Argument(help="Holds the runs. Existing runs are resumed.")],
    test: Annotated[Path, Option(metavar="DIRECTORY", help="The labeled dataset to score on.")],
    data: DataOption = Path(),
    layout: LayoutOption = "composites",
    steps: Annotated[
        list[int] | None, Option(min=1, help="Give it once per stage, to shorten the recipe.")
    ] = None,
    json: JsonOption = None,
    backbone: BackboneOption = None,
    teacher: TeacherOption = None,
    device: TrainingDeviceOption = "auto",
    overwrite: OverwriteOption = False,
) -> None:
    """Train, time and score the paper's ablation models."""
    from rmvit.benchmark.ablation import run_ablation, shorten_recipe
    from rmvit.core.output_paths import check_outputs_writable
    from rmvit.datasets.layouts import list_dataset_files, open_dataset
    from rmvit.training.dataset_cache import list_recipe_files
    from rmvit.training.loop import InitialWeights
    from rmvit.training.recipe import read_recipe

    def train_variant(variant: "Recipe", run_directory: Path) -> None:
        initial_weights = InitialWeights(backbone, teacher=teacher)
        if _train_with_progress(variant, data, run_directory, initial_weights, device):
            raise Cancelled("stopped; the same command resumes")

    recipe, test_clips = read_recipe(recipe_name), open_dataset(layout, test)
    input_paths = itertools.chain(
        [Path(recipe_name), backbone, teacher],
        output_directory.glob("*/*.safetensors"),
        list_recipe_files(recipe, data),
        list_dataset_files(layout, test),
    )
    check_outputs_writable([json], input_paths, overwrite)
    recipe = shorten_recipe(recipe, steps) if steps else recipe
    table = run_ablation(recipe, train_variant, output_directory, test_clips)
    write_json(json, table)
    print_table(table)
