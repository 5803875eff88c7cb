"""Scores predicted mattes against labeled clips."""

import heapq
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from rmvit.core.contact_sheet import write_contact_sheet
from rmvit.core.errors import InputError, OptionError
from rmvit.core.geometry import Size, scale_size
from rmvit.core.resize import resize_image
from rmvit.datasets.clip import CHUNK_FRAME_COUNT, Clip
from rmvit.datasets.discovery import find_entries, open_track
from rmvit.datasets.foregrounds import read_rgba
from rmvit.evaluation.metrics import ClipScorer

WORST_CLIP_COUNT = 12  # rows of the contact sheet
TILE_HEIGHT = 240  # pixels

type Scores = dict[str, float]
# Maps consecutive frame indices and their uint8 (H, W, 3) RGB images to uint8 (H, W) mattes.
type ClipPredictor = Callable[[Sequence[int], list[np.ndarray]], list[np.ndarray]]
type Predictor = Callable[[Clip], ClipPredictor]


class AlphaModel(Protocol):
    """The part of `Matter`'s interface that evaluation uses."""

    def reset(self) -> None: ...

    def alpha(self, rgb: np.ndarray) -> np.ndarray: ...


def create_model_predictor(model: AlphaModel) -> Predictor:
    """Return a predictor that runs `model`, resetting its state before each clip."""

    def start_clip(clip: Clip) -> ClipPredictor:
        model.reset()
        return lambda indices, frames: [model.alpha(rgb) for rgb in frames]

    return start_clip


def create_file_predictor(directory: Path) -> Predictor:
    """Return a predictor that reads a clip's mattes from `directory`, at NAME or NAME/pha."""
    entries = find_entries(directory)

    def start_clip(clip: Clip) -> ClipPredictor:
        if (entry := entries.get(clip.name) or entries.get(f"{clip.name}/pha")) is None:
            raise InputError(f"{directory} has no matte named {clip.name}")
        if len(track := open_track(entry, grayscale=True)) != len(clip.image):
            path = directory / clip.name
            raise InputError(f"{path} has {len(track)} frames, not {len(clip.image)}")
        return lambda indices, frames: track.read(indices)

    return start_clip


def _average_scores(frames: Sequence[Scores]) -> Scores:
    means = {name: float(np.mean([frame[name] for frame in frames])) for name in frames[0]}
    return {"frames": len(frames), **means}


class _WorstFrame(NamedTuple):
    mad: float
    title: str
    images: Sequence[np.ndarray]


@dataclass
class Evaluation:
    """The scores of every frame, by clip name, and the worst frame of each of the worst clips."""

    frame_scores: dict[str, list[Scores]] = field(default_factory=dict)
    worst_frames: list[_WorstFrame] = field(default_factory=list)

    def summarize(self) -> dict[str, dict[str, Scores]]:
        """Return means over frames: per clip, per group (name up to the first - or /), overall."""
        groups: dict[str, list[Scores]] = defaultdict(list)
        for name, frames in self.frame_scores.items():
            groups[re.split("[-/]", name)[0]] += frames
        has_groups = 1 < len(groups) < len(self.frame_scores)
        return {
            "clips": {name: _average_scores(x) for name, x in self.frame_scores.items()},
            "groups": {name: _average_scores(x) for name, x in groups.items() if has_groups},
            "overall": {"all": _average_scores([x for frames in groups.values() for x in frames])},
        }

    def write_sheet(self, path: Path) -> None:
        """Write rows of image, target, prediction and error (red: too high; blue: too low)."""
        titles = [f"{frame.title}  MAD {frame.mad:.1f}" for frame in self.worst_frames]
        write_contact_sheet(path, [f.images for f in self.worst_frames], titles, TILE_HEIGHT)


def _render_tiles(images: Sequence[np.ndarray]) -> list[np.ndarray]:
    size = scale_size(Size.from_array(images[0]), TILE_HEIGHT / len(images[0]))
    rgb, target, prediction = (resize_image(image, size) for image in images)
    excess, deficit = cv2.subtract(prediction, target), cv2.subtract(target, prediction)
    return [rgb, target, prediction, cv2.merge([excess, deficit // 2, deficit])]


def _predict_frames(clip: Clip, predictor: Predictor) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield each frame's RGB image, target alpha and predicted alpha."""
    predict_mattes = predictor(clip)
    for indices in itertools.batched(range(len(clip.image)), CHUNK_FRAME_COUNT):
        pairs = [(rgba[..., :3].copy(), rgba[..., 3].copy()) for rgba in read_rgba(clip, indices)]
        predictions = predict_mattes(indices, [rgb for rgb, _ in pairs])
        for (rgb, target), prediction in zip(pairs, predictions, strict=True):
            if prediction.shape != target.shape:
                actual, expected = Size.from_array(prediction), Size.from_array(target)
                raise InputError(f"the matte of {clip.name} is {actual}, not {expected}")
            yield rgb, target, prediction


def evaluate_clips(
    clips: Sequence[Clip],
    predictor: Predictor,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Evaluation:
    """Score every frame. A clip without mattes has a target of zero. `progress` counts frames."""
    if not clips:
        raise OptionError("there are no clips to evaluate")
    result, done_count, frame_count = Evaluation(), 0, sum(len(clip.image) for clip in clips)
    for clip in clips:
        scorer, scores = ClipScorer(), result.frame_scores.setdefault(clip.name, [])
        worst = _WorstFrame(-1.0, "", ())
        for index, (rgb, target, prediction) in enumerate(_predict_frames(clip, predictor)):
            scores.append(scorer.score_frame(prediction, target))
            if (mad := scores[-1]["MAD"]) > worst.mad:
                worst = _WorstFrame(mad, f"{clip.name} #{index}", (rgb, target, prediction))
            progress(done_count := done_count + 1, frame_count)
        candidates = [*result.worst_frames, worst._replace(images=_render_tiles(worst.images))]
        result.worst_frames = heapq.nlargest(WORST_CLIP_COUNT, candidates, key=lambda f: f.mad)
    return result
