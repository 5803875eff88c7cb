"""The paper's Tables 3 and 5: the size, speed and scores of the network with blocks disabled."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from rmvit.benchmark.input_clips import PRELOADED_FRAME_COUNT
from rmvit.benchmark.timing import create_frame_timer, time_interleaved
from rmvit.core.errors import OptionError
from rmvit.core.geometry import FULL_HD_DOWNSAMPLE, Size, scale_size
from rmvit.datasets.clip import Clip
from rmvit.evaluation.evaluator import create_model_predictor, evaluate_clips
from rmvit.matting.matter import Matter
from rmvit.model.complexity import count_multiply_accumulates, count_parameters
from rmvit.model.serialization import load_network
from rmvit.training.recipe import Recipe
from rmvit.weights.weights_file import Weights

VARIANT_OVERRIDES = {
    "full": {},
    "ablation-1": {"cbam": False, "carafe": False},
    "ablation-2": {"cbam": False, "carafe": False, "mobilevit": False},
}
TIMED_FRAME_COUNT = 30


def shorten_recipe(recipe: Recipe, step_counts: Sequence[int]) -> Recipe:
    """Set each stage's step count, and lower the weight average's decay to suit the total."""
    if len(step_counts) != len(recipe.stage):
        raise OptionError(
            f"--steps must be given once per stage: {len(recipe.stage)}, got {len(step_counts)}"
        )
    stages = (replace(s, epochs=0, steps=n) for s, n in zip(recipe.stage, step_counts, strict=True))
    decay = min(recipe.average, max(0, 1 - 10 / sum(step_counts)))
    return replace(recipe, stage=tuple(stages), average=decay)


def run_ablation(
    recipe: Recipe,
    train_variant: Callable[[Recipe, Path], object],
    output_directory: Path,
    test_clips: Sequence[Clip],
) -> dict[str, dict[str, float]]:
    """Train every variant on the same batches, then return a row of measurements for each.

    `train_variant(recipe, run_directory)` trains one, in a subdirectory of `output_directory`.
    The filter-free row is the full model at k = 1, where the guided filter is skipped.
    """
    paths = {name: output_directory / name / "last.safetensors" for name in VARIANT_OVERRIDES}
    for name, overrides in VARIANT_OVERRIDES.items():
        architecture = replace(recipe.architecture, **overrides)
        train_variant(replace(recipe, architecture=architecture), paths[name].parent)
    rows = {name: (path, FULL_HD_DOWNSAMPLE) for name, path in paths.items()}
    rows["filter-free"] = paths["full"], 1.0
    matters = {name: Matter(path, downsample) for name, (path, downsample) in rows.items()}
    track = test_clips[0].image
    frames = track.read(range(min(PRELOADED_FRAME_COUNT, len(track))))
    timers = {name: create_frame_timer(matter.alpha, frames) for name, matter in matters.items()}
    timings, table = time_interleaved(timers, TIMED_FRAME_COUNT), {}
    for name, (path, downsample) in rows.items():
        network = load_network(Weights.read(path))
        input_size = scale_size(Size.from_array(frames[0]), downsample)
        evaluation = evaluate_clips(test_clips, create_model_predictor(matters[name]))
        scores = evaluation.summarize()["overall"]["all"]
        del scores["frames"]
        table[name] = {
            "M parameters": count_parameters(network) / 1e6,
            "MB": path.stat().st_size / 1e6,
            "GMAC": count_multiply_accumulates(network, input_size) / 1e9,
            "ms": timings[name]["p50 ms"],
            **scores,
        }
    return table
