"""The schema and reader of TOML training recipes. `docs/recipes.md` describes every key."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field
from msgspec.structs import asdict, astuple, replace

from rmvit.core.errors import InputError, OptionError
from rmvit.core.geometry import MAX_VIDEO_SIDE
from rmvit.core.validation import Schema, check_known_name, parse_struct
from rmvit.datasets.layouts import LAYOUTS
from rmvit.weights.architecture import FILTER_FIELDS, Architecture

RECIPE_VERSION = 1
RECIPE_DIRECTORY = Path(__file__).parent / "recipes"

MIN_INPUT_SIDE = 33  # pixels; the Laplacian loss needs 3 at its fifth level
MAX_NUMBER = 10**9  # msgspec accepts infinity unless there is an upper bound

NonNegativeFloat = Annotated[float, Meta(ge=0, le=MAX_NUMBER)]
PositiveFloat = Annotated[float, Meta(gt=0, le=MAX_NUMBER)]
NonNegativeInt = Annotated[int, Meta(ge=0, le=MAX_NUMBER)]
PositiveInt = Annotated[int, Meta(ge=1, le=MAX_NUMBER)]
Probability = Annotated[float, Meta(ge=0, le=1)]
LearningRate = Annotated[float, Meta(ge=0, le=1)]
ProperFraction = Annotated[float, Meta(ge=0, lt=1)]
RelativeSize = Annotated[float, Meta(ge=0.01, le=10)]
PersonCount = Annotated[int, Meta(ge=0, le=100)]
BatchDimension = Annotated[int, Meta(ge=1, le=4096)]
FrameSide = Annotated[int, Meta(ge=MIN_INPUT_SIDE, le=MAX_VIDEO_SIDE)]
SamplingWeights = dict[str, PositiveFloat]  # relative sampling frequencies, by name


def _check_condition(condition: object, message: str) -> None:
    if not condition:
        raise OptionError(message)


def _check_ordered(bounds: tuple[float, float], name: str) -> None:
    _check_condition(bounds[0] <= bounds[1], f"{name} must be [min, max], got {list(bounds)}")


class DataSet(Schema, frozen=True):
    """A dataset's location, layout, clip filters and holdout fraction."""

    path: str
    layout: str = "folder"
    match: str = "*"
    only: str | None = None
    holdout: ProperFraction = 0.0

    def __post_init__(self) -> None:
        check_known_name(self.layout, LAYOUTS, "unknown layout")

    def resolve_path(self, data_root: Path) -> Path:
        """Return the dataset's directory. `Path.expanduser` would raise for an unknown `~user`."""
        return data_root / os.path.expanduser(self.path)  # noqa: PTH111


class Scene(Schema, frozen=True):
    """A base image with its own labels, if any, and people composited over it."""

    base: Annotated[SamplingWeights, Meta(min_length=1)]
    people: SamplingWeights = field(default_factory=dict)
    count: tuple[PersonCount, PersonCount] = (1, 1)
    placement: Literal["anywhere", "framed"] = "anywhere"
    scale: tuple[RelativeSize, RelativeSize] = (0.3, 1.1)
    occluders: SamplingWeights = field(default_factory=dict)
    occlusion: Probability = 0.0
    clutter: Probability = 0.0
    garments: SamplingWeights = field(default_factory=dict)
    hanging: Probability = 0.0
    camouflage: Probability = 0.0
    gaps: Probability = 0.0
    seats: Probability = 0.0
    prints: Probability = 0.0
    turned: Probability = 0.0
    darker_skin: Probability = 0.0
    motion_blur: Probability = 0.1
    compression: Probability = 0.0

    def __post_init__(self) -> None:
        if self.occlusion or self.clutter or self.seats or self.prints:
            _check_condition(self.occluders, "occlusion, clutter, seats and prints need occluders")
        _check_condition(self.garments or not self.hanging, "hanging needs garments")
        _check_ordered(self.scale, "scale")
        _check_ordered(self.count, "count")


class Batch(Schema, frozen=True):
    """The scenes, shape and task of one stream of training batches."""

    scenes: Annotated[SamplingWeights, Meta(min_length=1)]
    size: tuple[FrameSide, FrameSide]  # width, height
    clips: BatchDimension  # per process
    frames: BatchDimension = 1
    task: Literal["matting", "segmentation"] = "matting"
    downsample: Annotated[float, Meta(gt=0, le=1)] = 1.0
    guided: bool = False
    view: tuple[RelativeSize, RelativeSize] = (0.5, 1.0)
    carry: Annotated[tuple[PositiveInt, ...], Meta(min_length=1)] = (1,)
    cuts: Probability = 0.0

    def __post_init__(self) -> None:
        message = f"downsample = {self.downsample} requires guided = true"
        _check_condition(self.guided or self.downsample == 1, message)
        side = min(self.size) * self.downsample
        message = f"size * downsample must be at least {MIN_INPUT_SIDE}, got {side:g}"
        _check_condition(side >= MIN_INPUT_SIDE, message)
        _check_ordered(self.view, "view")


class Loss(Schema, frozen=True):
    """The weight of each term in a matting step. The defaults are the paper's equation 5."""

    l1: NonNegativeFloat = 1.0
    laplacian: NonNegativeFloat = 0.2
    coherence: NonNegativeFloat = 5.0
    cross_entropy: NonNegativeFloat = 0.0
    edges: NonNegativeFloat = 0.0
    overlap: NonNegativeFloat = 0.0
    segmentation: NonNegativeFloat = 0.0
    distillation: NonNegativeFloat = 0.0


class Stage(Schema, frozen=True):
    """A range of steps with one learning-rate ramp and one loss."""

    name: str
    batch: tuple[Batch, ...]  # steps cycle through these
    rate: tuple[LearningRate, LearningRate]  # learning rate at the stage's start and end
    backbone_rate: NonNegativeFloat = 0.5  # as a fraction of `rate`
    steps: NonNegativeInt = 0
    epochs: NonNegativeInt = 0
    frozen: Annotated[int, Meta(ge=0, le=5)] = 0  # leading encoder stages that are not trained
    fixed_norms: bool = False  # freeze batch-norm statistics, for small batches
    loss: Loss | None = None  # overrides the recipe's

    def __post_init__(self) -> None:
        _check_condition(
            any(b.task == "matting" for b in self.batch), 'no batch has task = "matting"'
        )
        lengths = self.steps, self.epochs
        message = f"exactly one of steps and epochs must be set and positive, got {lengths}"
        _check_condition(min(lengths) == 0 < max(lengths), message)


class _RecipeFile(Schema, frozen=True):
    """The top-level keys of a recipe file."""

    data: dict[str, DataSet]
    scene: dict[str, Scene]
    stage: Annotated[tuple[Stage, ...], Meta(min_length=1)]
    version: PositiveInt = RECIPE_VERSION
    architecture: Architecture = field(default_factory=Architecture)
    loss: Loss = field(default_factory=Loss)
    backbone: bool = True
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    optimiser: Literal["adamw", "soap"] = "adamw"
    weight_decay: NonNegativeFloat = 0.0
    warmup: NonNegativeInt = 0
    clip_norm: PositiveFloat | None = None
    average: ProperFraction = 0.999
    mixed_precision: bool = True
    cache_gigabytes: NonNegativeFloat = 4.0
    save_every: PositiveInt = 500

    def __post_init__(self) -> None:
        for name in self.data:
            _check_condition("/" not in name, f"a dataset name must not contain '/', got {name!r}")
        for scene_name, scene in self.scene.items():
            for name in (*scene.base, *scene.people, *scene.occluders, *scene.garments):
                check_known_name(name, self.data, f"scene.{scene_name} uses unknown data")
        for stage in self.stage:
            for name in (name for batch in stage.batch for name in batch.scenes):
                check_known_name(name, self.scene, f"stage {stage.name!r} uses unknown scene")
            loss = stage.loss or self.loss
            if any(batch.frames == 1 for batch in stage.batch if batch.task == "matting"):
                loss = replace(loss, coherence=0)
            _check_condition(
                any(astuple(loss)),
                f"stage {stage.name!r} needs a loss weight above 0; "
                "coherence counts only if each matting batch has frames > 1",
            )


class Recipe(_RecipeFile, frozen=True):
    """A complete training configuration."""

    # The FILTER_FIELDS that the file's [architecture] table sets, even to their defaults.
    explicit_filter_fields: tuple[str, ...] = ()

    @property
    def people(self) -> set[str]:
        """The names of the datasets that are composited over other images."""
        return {name for scene in self.scene.values() for name in scene.people | scene.garments}

    @property
    def uses_distillation(self) -> bool:
        """Whether any stage needs the teacher."""
        return any((stage.loss or self.loss).distillation for stage in self.stage)

    def resolve_architecture(self, stored: Architecture, path: Path) -> Architecture:
        """Return the architecture to train when starting or resuming from the file at `path`.

        The guided filter has no parameters, so it may differ from the file's. Each filter field
        that the recipe does not set is inherited from `stored`, the file's architecture.

        Raises:
            OptionError: If any other field differs between `stored` and the recipe.
        """
        overrides = {
            name: value
            for name in FILTER_FIELDS
            if (value := getattr(self.architecture, name)) != getattr(Architecture(), name)
            or name in self.explicit_filter_fields
        }
        expected, actual = asdict(self.architecture), asdict(stored)
        if names := [n for n in expected if n not in FILTER_FIELDS and expected[n] != actual[n]]:
            raise OptionError(
                f"{path} and the recipe differ in architecture ({', '.join(names)}); "
                "use a matching recipe, or a new run directory and matching weights"
            )
        return replace(stored, **overrides)


def _list_shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in RECIPE_DIRECTORY.glob("*.toml")}


def _read_table(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path} as UTF-8 TOML: {error}") from error
    if isinstance(version := table.get("version"), int) and version > RECIPE_VERSION:
        raise InputError(f"{path} has recipe format {version}; upgrade rmvit to read it")
    if "extends" not in table:
        return table
    name = str(table.pop("extends"))
    check_known_name(name, _list_shipped_recipes(), f"{path.name} extends unknown shipped recipe")
    base = _read_table(_list_shipped_recipes()[name])
    for key, value in table.items():
        is_mergeable = isinstance(value, dict) and isinstance(base.get(key), dict)
        base[key] = base[key] | value if is_mergeable else value
    return base


def read_recipe(recipe: str | Path) -> Recipe:
    """Read and validate a recipe, given a file path or the name of a shipped recipe."""
    if not (path := Path(recipe)).is_file():
        check_known_name(str(recipe), _list_shipped_recipes(), "no recipe file or shipped recipe")
        path = _list_shipped_recipes()[str(recipe)]
    table = _read_table(path)
    for section, struct_type in (("data", DataSet), ("scene", Scene)):
        if isinstance(entries := table.get(section), dict):  # msgspec's errors omit dictionary keys
            for name, entry in entries.items():
                entries[name] = parse_struct(struct_type, entry, f"{path.name}.{section}.{name}")
    parsed = parse_struct(_RecipeFile, table, path.name)
    explicit_fields = tuple(name for name in FILTER_FIELDS if name in table.get("architecture", ()))
    return Recipe(**asdict(parsed), explicit_filter_fields=explicit_fields)
