"""Packs: size-limited shards of the training data, for transfer to another machine.

Every pack contains clips from each dataset, so any non-empty subset of the packs can be trained on.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from rmvit.core.errors import OptionError
from rmvit.core.image_codec import decode_image, encode_image
from rmvit.datasets.clip import Clip, FrameLoader, ImageTrack
from rmvit.datasets.foregrounds import read_rgba
from rmvit.weights.tensor_file import read_tensor_file, write_tensor_file

FILENAME_PATTERN = "pack-*.safetensors"
IMAGE_QUALITY, EDGE_QUALITY = 80, 65  # WebP; mattes are lossless
EDGE_RADIUS = 6  # pixels around the matte's edge within which foreground colors are stored
HEADER_BYTES_PER_IMAGE = 200  # an upper bound

type EncodedImages = dict[str, bytes]  # keyed by "dataset/clip/track/frame"


def _compute_edge_mask(alpha: np.ndarray, radius: int) -> np.ndarray:
    kernel = np.ones((2 * radius + 1,) * 2, np.uint8)
    return ((cv2.dilate(alpha, kernel) > 0) & (cv2.erode(alpha, kernel) < 255))[..., None]


def _encode_clip(dataset_name: str, clip: Clip, with_foreground: bool) -> EncodedImages:
    images, indices, prefix = {}, range(len(clip.image)), f"{dataset_name}/{clip.name}"
    for index, rgba in enumerate(read_rgba(clip, indices)):
        images[f"{prefix}/image/{index}"] = encode_image(rgba[..., :3], ".webp", IMAGE_QUALITY)
        if clip.alpha:
            images[f"{prefix}/alpha/{index}"] = encode_image(rgba[..., 3], ".png")
    for index, rgba in enumerate(read_rgba(clip, indices, cutout=True) if with_foreground else ()):
        # The 3-pixel margin keeps WebP's ringing outside `EDGE_RADIUS`.
        edges = rgba[..., :3] * _compute_edge_mask(rgba[..., 3], EDGE_RADIUS + 3)
        images[f"{prefix}/edges/{index}"] = encode_image(edges, ".webp", EDGE_QUALITY)
    return images


def _count_bytes(images: EncodedImages) -> int:
    return sum(len(k.encode()) + len(v) + HEADER_BYTES_PER_IMAGE for k, v in images.items())


def _distribute_clips(
    datasets: list[list[tuple[EncodedImages, bool]]], pack_count: int
) -> list[EncodedImages]:
    """Give each pack one training clip per dataset, then assign the others largest first."""
    packs: list[EncodedImages] = [{} for _ in range(pack_count)]
    sizes = [0] * pack_count
    for clips in datasets:
        training = [clip for clip, is_held_out in clips if not is_held_out]
        required = [training[i % len(training)] for i in range(pack_count)]  # repeats if too few
        others = training[pack_count:] + [clip for clip, is_held_out in clips if is_held_out]
        for index, clip in enumerate(required + sorted(others, key=_count_bytes, reverse=True)):
            pack_index = index if index < pack_count else sizes.index(min(sizes))
            packs[pack_index] |= clip
            sizes[pack_index] += _count_bytes(clip)
    return packs


def write_packs(
    datasets: Mapping[str, Sequence[tuple[Clip, bool]]],
    foreground_dataset_names: Collection[str],
    output_directory: Path,
    max_megabytes: float,
    progress: Callable[[int, int], None] = lambda completed, total: None,
) -> list[Path]:
    """Encode `datasets` into the fewest packs that satisfy the size limit, and return their paths.

    Args:
        datasets: (clip, is_held_out) pairs by dataset name.
        foreground_dataset_names: The datasets whose foreground colors are also stored.
        output_directory: Must not contain packs.
        max_megabytes: The size limit of each file, in units of 10**6 bytes.
        progress: Called after each clip with the completed and total clip counts.
    """
    if any(output_directory.glob(FILENAME_PATTERN)):
        raise OptionError(f"{output_directory} holds packs already; name another directory")
    encoded: list[list[tuple[EncodedImages, bool]]] = []
    for name, clips in datasets.items():
        encoded.append([])
        for clip, is_held_out in clips:
            images = _encode_clip(name, clip, name in foreground_dataset_names)
            encoded[-1].append((images, is_held_out))
            progress(sum(map(len, encoded)), sum(map(len, datasets.values())))
    sizes = [_count_bytes(images) for dataset in encoded for images, _ in dataset]
    max_bytes = max_megabytes * 1e6
    for pack_count in range(math.ceil(sum(sizes) / max_bytes), len(sizes) + 1):
        if max(map(_count_bytes, packs := _distribute_clips(encoded, pack_count))) <= max_bytes:
            break
    else:
        raise OptionError(f"a pack with one clip of every dataset exceeds {max_megabytes:g} MB")
    filenames = (FILENAME_PATTERN.replace("*", f"{i + 1:02}") for i in range(pack_count))
    paths = [output_directory / filename for filename in filenames]
    for path, pack in zip(paths, packs, strict=True):
        write_tensor_file(path, "pack", {k: np.frombuffer(v, np.uint8) for k, v in pack.items()})
    return paths


def find_packs(path: Path) -> list[Path]:
    """Return `[path]` if it is a file, or else the packs in that directory, sorted by name."""
    return [path] if path.is_file() else sorted(path.glob(FILENAME_PATTERN))


def _reconstruct_foreground(*loaders: FrameLoader) -> np.ndarray:
    image, alpha, edges = (load() for load in loaders)
    return np.where(_compute_edge_mask(alpha, EDGE_RADIUS) & (alpha < 255)[..., None], edges, image)


def read_packs(paths: Sequence[Path], dataset_names: Collection[str]) -> dict[str, list[Clip]]:
    """Return the clips of each of `dataset_names`, sorted by name. Frames are decoded on demand.

    Raises:
        OptionError: If one of the datasets is in none of the packs at `paths`.
    """
    arrays = {k: v for path in paths for k, v in read_tensor_file(path, "pack")[0].items()}
    loaders: dict[str, dict[str, list[FrameLoader]]] = {}
    for key in sorted(arrays, key=lambda key: int(key.rpartition("/")[2])):
        prefix, track, _ = key.rsplit("/", 2)
        loader = partial(decode_image, arrays[key], key, track == "alpha")
        loaders.setdefault(prefix, {}).setdefault(track, []).append(loader)
    datasets: dict[str, list[Clip]] = {name: [] for name in dataset_names}
    for prefix, tracks in sorted(loaders.items()):
        dataset_name, _, clip_name = prefix.partition("/")
        image, alpha, edges = (tracks.get(track, []) for track in ("image", "alpha", "edges"))
        frames = zip(image, alpha, edges, strict=False)
        foreground = ImageTrack([partial(_reconstruct_foreground, *frame) for frame in frames])
        clip = Clip(clip_name, ImageTrack(image), ImageTrack(alpha) or None, foreground or None)
        if dataset_name in datasets:
            datasets[dataset_name].append(clip)
    if missing := [name for name, clips in datasets.items() if not clips]:
        raise OptionError(f"{paths[0]} has no data.{missing[0]}; repack with the training recipe")
    return datasets
