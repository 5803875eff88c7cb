"""A recipe's datasets, split into training and holdout clips and cached on the device."""

import zlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rmvit.core.errors import InputError, OptionError
from rmvit.datasets.clip import Clip
from rmvit.datasets.foregrounds import read_rgba
from rmvit.datasets.layouts import list_dataset_files, open_dataset
from rmvit.datasets.packs import find_packs, read_packs
from rmvit.training.distillation import Teacher
from rmvit.training.recipe import Recipe
from rmvit.training.synthesis.motion import find_bounding_box

type Datasets = Mapping[str, Sequence[Clip]]


def is_held_out(recipe: Recipe, dataset_name: str, clip: Clip) -> bool:
    """Split by a hash of the clip's name, which is the same in every run, process and pack."""
    return zlib.crc32(clip.name.encode()) / 2**32 < recipe.data[dataset_name].holdout


def open_datasets(recipe: Recipe, root: Path) -> Datasets:
    """Return the clips of each dataset in `recipe`, by dataset name.

    `root` is the base directory of the recipe's paths, a pack, or a directory of packs.
    """
    if pack_paths := find_packs(root):
        datasets = read_packs(pack_paths, recipe.data)
    else:
        datasets = {
            name: open_dataset(data.layout, data.resolve_path(root), data.match, data.only)
            for name, data in recipe.data.items()
        }
    for name, clips in datasets.items():
        if all(is_held_out(recipe, name, clip) for clip in clips):
            holdout = recipe.data[name].holdout
            raise OptionError(f"data.{name}: holdout = {holdout} leaves nothing to train on")
        if name in recipe.people and clips[0].alpha is None:
            raise OptionError(f"data.{name} is used as people, but has no mattes")
    return datasets


def list_recipe_files(recipe: Recipe, root: Path) -> Iterator[Path]:
    """Yield every file that `open_datasets` may read."""
    yield from find_packs(root)
    for data in recipe.data.values():
        yield from list_dataset_files(data.layout, data.resolve_path(root))


class DatasetCache:
    """Keeps decoded frames and teacher features on `device`, up to `recipe.cache_gigabytes`.

    Estimated foreground colors are cached in `foreground_directory`, unless it is None.
    """

    def __init__(
        self,
        recipe: Recipe,
        datasets: Datasets,
        device: torch.device,
        foreground_directory: Path | None,
        teacher: Teacher | None = None,
    ) -> None:
        self.device, self.teacher = device, teacher
        self.training_clips: dict[str, list[Clip]] = {name: [] for name in datasets}
        self.holdout_clips: list[Clip] = []
        for name, clips in datasets.items():
            for clip in clips:
                is_holdout = is_held_out(recipe, name, clip)
                (self.holdout_clips if is_holdout else self.training_clips[name]).append(clip)
        self._foreground_directory = foreground_directory
        self._free_bytes = recipe.cache_gigabytes * 1e9
        self._tensors: dict[Hashable, Tensor] = {}
        self._bounding_boxes: dict[tuple[int, int], np.ndarray | None] = {}
        self._feature_keys: dict[int, str] = {}

    def get_frames(self, clip: Clip, indices: Sequence[int], cutout: bool = False) -> Tensor:
        """Return uint8 RGBA (T, 4, H, W) on the device; with `cutout`, in foreground colors."""
        frames = {
            i: self._tensors[key]
            for i in indices
            if (key := (id(clip), i, cutout)) in self._tensors
        }
        if missing_indices := sorted(set(indices) - set(frames)):
            thread_count = torch.get_num_threads()
            images = read_rgba(clip, missing_indices, cutout, self._foreground_directory)
            if torch.get_num_threads() != thread_count:  # Numba's startup resets OpenMP's limit
                torch.set_num_threads(thread_count)
            for index, rgba in zip(missing_indices, images, strict=True):
                self._bounding_boxes[id(clip), index] = find_bounding_box(rgba[..., 3])
                if self.teacher and not cutout and len(clip.image) == 1:
                    # The checksum separates equal names, and invalidates an edited image's entry.
                    self._feature_keys[id(clip)] = f"{clip.name}:{zlib.crc32(rgba.tobytes())}"
                frames[index] = torch.from_numpy(rgba).to(self.device, non_blocking=True)
                self._store_tensor((id(clip), index, cutout), frames[index])
        if len({frame.shape for frame in frames.values()}) > 1:
            raise InputError(f"the frames of {clip.name} differ in size")
        return torch.stack([frames[index] for index in indices]).permute(0, 3, 1, 2)

    def get_teacher_features(self, clip: Clip) -> Tensor | None:
        """Return float16 (1, C, h, w); None without a teacher, or for a video (too expensive)."""
        if self.teacher is None or len(clip.image) > 1:
            return None
        if (features := self._tensors.get(id(clip))) is None:
            rgb = self.get_frames(clip, [0])[:, :3]
            features = self.teacher.get_features(rgb, self._feature_keys[id(clip)])
            self._store_tensor(id(clip), features)
        return features

    def get_bounding_box(self, clip: Clip, index: int) -> np.ndarray | None:
        """Return `find_bounding_box` of frame `index`'s alpha; None if it has no people."""
        if clip.alpha and (id(clip), index) not in self._bounding_boxes:
            self.get_frames(clip, [index])
        return self._bounding_boxes.get((id(clip), index))

    def _store_tensor(self, key: Hashable, tensor: Tensor) -> None:
        if tensor.nbytes <= self._free_bytes:
            self._free_bytes -= tensor.nbytes
            self._tensors[key] = tensor
