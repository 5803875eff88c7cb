"""Maps a step index to its stage, batch specification and learning rate."""

import math
from typing import NamedTuple

from rmvit.training.dataset_cache import Datasets
from rmvit.training.recipe import Batch, Recipe, Stage


class ScheduledStep(NamedTuple):
    """The parameters of one training step."""

    stage: Stage
    batch: Batch
    stream: tuple[int, int]  # the stage's index, and the batch's index within the stage
    iteration: int  # the number of earlier steps in this stream
    learning_rate: float


def _count_steps(stage: Stage, recipe: Recipe, datasets: Datasets, world_size: int) -> int:
    """An epoch samples as many frames as the matting batches' labeled datasets contain."""
    if stage.steps:
        return stage.steps
    batches = [batch for batch in stage.batch if batch.task == "matting"]
    scenes = [recipe.scene[name] for batch in batches for name in batch.scenes]
    names = {name for scene in scenes for name in (*scene.base, *scene.people)}
    frame_count = sum(len(clip.alpha) for name in names for clip in datasets[name] if clip.alpha)
    frames_per_cycle = world_size * sum(batch.clips * batch.frames for batch in batches)
    return stage.epochs * max(1, math.ceil(frame_count / frames_per_cycle)) * len(stage.batch)


class Schedule:
    """The sequence of a run's steps. The learning rate is linear within each stage."""

    def __init__(self, recipe: Recipe, datasets: Datasets, world_size: int) -> None:
        self._stages = recipe.stage
        self._step_counts = [_count_steps(s, recipe, datasets, world_size) for s in recipe.stage]

    def __len__(self) -> int:
        return sum(self._step_counts)

    def __getitem__(self, step: int) -> ScheduledStep:
        for index, (stage, count) in enumerate(zip(self._stages, self._step_counts, strict=True)):
            if step < count:
                iteration, batch_index = divmod(step, len(stage.batch))
                rate = stage.rate[0] + (stage.rate[1] - stage.rate[0]) * step / count
                batch = stage.batch[batch_index]
                return ScheduledStep(stage, batch, (index, batch_index), iteration, rate)
            step -= count
        raise IndexError(step)
