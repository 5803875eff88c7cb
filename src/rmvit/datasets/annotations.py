"""Datasets with JSON annotations. Masks are uint8 (height, width): 255 for people, 0 elsewhere."""

import base64
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rmvit.core.errors import InputError
from rmvit.core.image_codec import read_image
from rmvit.datasets.clip import Clip, ImageTrack
from rmvit.datasets.discovery import check_paired, list_directory, list_images

COCO_PERSON_ID = 1
COCO_FOREGROUND_IDS = (COCO_PERSON_ID, 27, 32)  # 27 is backpack and 32 is tie
YOUTUBE_VIS_PERSON_ID = 26


@contextmanager
def _open_json(path: Path) -> Iterator[Any]:
    """Yield the parsed file. Schema errors in the `with` block become an `InputError` for it."""
    try:
        yield json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError, zlib.error, cv2.error) as error:
        raise InputError(f"{path} is corrupt, or in another layout: {error!r}") from error


def _require_file(path: Path, index_path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"{path} is listed in {index_path.name} but does not exist")
    return path


def read_aim_portrait_names(root: Path) -> set[str]:
    """Return the stems of the AIM-500 images in the "portrait" category."""
    with _open_json(root / "aim_category_type.json") as index:
        return {stem for stem, entry in index.items() if entry["category"] == "portrait"}


def _read_panoptic_mask(path: Path, segment_ids: list[int]) -> np.ndarray:
    return np.isin(read_image(path) @ np.array([1, 256, 65536]), segment_ids) * np.uint8(255)


def find_coco_clips(root: Path) -> list[Clip]:
    """Return the COCO panoptic training images that contain a person."""
    clips, index_path = [], root / "annotations" / "panoptic_train2017.json"
    with _open_json(index_path) as index:
        for entry in index["annotations"]:
            categories = {s["id"]: s["category_id"] for s in entry["segments_info"]}
            if COCO_PERSON_ID in categories.values():
                mask = _require_file(root / "panoptic_train2017" / entry["file_name"], index_path)
                image = _require_file(root / "train2017" / f"{mask.stem}.jpg", index_path)
                ids = [i for i, category in categories.items() if category in COCO_FOREGROUND_IDS]
                alpha = ImageTrack([partial(_read_panoptic_mask, mask, ids)])
                clips.append(Clip(mask.stem, ImageTrack.from_files([image]), alpha))
    return clips


def _read_supervisely_mask(path: Path) -> np.ndarray:
    with _open_json(path) as annotation:
        mask = np.zeros((annotation["size"]["height"], annotation["size"]["width"]), np.uint8)
        for instance in annotation["objects"]:
            instance_mask = np.zeros_like(mask)
            if instance["classTitle"] == "person_poly":
                exterior, holes = instance["points"]["exterior"], instance["points"]["interior"]
                for polygon, value in [(exterior, 255), *((hole, 0) for hole in holes)]:
                    cv2.fillPoly(instance_mask, [np.rint(polygon).astype(np.int32)], value)
            elif instance["classTitle"] == "person_bmp":
                data = zlib.decompress(base64.b64decode(instance["bitmap"]["data"]))
                if (decoded := cv2.imdecode(np.frombuffer(data, np.uint8), -1)) is None:
                    raise ValueError("a person_bmp bitmap is not a valid image")
                bitmap = np.atleast_3d(decoded)
                x, y = instance["bitmap"]["origin"]
                region = instance_mask[y : y + bitmap.shape[0], x : x + bitmap.shape[1]]
                region[bitmap[: region.shape[0], : region.shape[1], -1] > 0] = 255
            mask |= instance_mask
        return mask


def find_supervisely_clips(root: Path) -> list[Clip]:
    """Return the images of Supervisely Persons, named `<subset>/<filename>`."""
    clips = []
    for subset in (path for path in list_directory(root) if (path / "img").is_dir()):
        images = {path.name: path for path in list_images(subset / "img")}
        annotations = {p.stem: p for p in list_directory(subset / "ann") if p.suffix == ".json"}
        check_paired(images, annotations, subset / "ann")
        check_paired(annotations, images, subset / "img")
        for name, image in images.items():
            alpha = ImageTrack([partial(_read_supervisely_mask, annotations[name])])
            clips.append(Clip(f"{subset.name}/{name}", ImageTrack.from_files([image]), alpha))
    return clips


def _decompress_run_lengths(text: str) -> list[int]:
    """Parse COCO's compressed RLE: signed 5-bit varints, deltas from the fourth run onward.

    pycocotools is not used, because its `decode` relies on behavior that NumPy 2 deprecates.
    """
    lengths: list[int] = []
    value = bit_count = 0
    for code in (ord(character) - 48 for character in text):
        value, bit_count = value | (code & 0x1F) << bit_count, bit_count + 5
        if not code & 0x20:  # no continuation bit, so 0x10 is the sign bit
            value -= 1 << bit_count if code & 0x10 else 0
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = bit_count = 0
    return lengths


def _decode_rle_mask(instances: list[Any], height: int, width: int, path: Path) -> np.ndarray:
    """Return the union of the column-major RLE masks of `instances`, which can include None."""
    mask = np.zeros(height * width, bool)
    for counts in (instance["counts"] for instance in instances if instance):
        lengths = counts if isinstance(counts, list) else _decompress_run_lengths(counts)
        if sum(lengths) != mask.size or min(lengths) < 0:
            raise InputError(f"the run lengths for {path} do not encode a {width}x{height} mask")
        mask |= np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
    return mask.reshape(width, height).T * np.uint8(255)


def find_youtube_vis_clips(root: Path) -> list[Clip]:
    """Return the YouTube-VIS videos that contain a person."""
    clips, index_path, segmentations = [], root / "instances.json", defaultdict(list)
    with _open_json(index_path) as index:
        for entry in index["annotations"]:
            if entry["category_id"] == YOUTUBE_VIS_PERSON_ID:
                segmentations[entry["video_id"]].append(entry["segmentations"])
        for video in (video for video in index["videos"] if video["id"] in segmentations):
            names, height, width = video["file_names"], video["height"], video["width"]
            paths = [_require_file(root / "JPEGImages" / name, index_path) for name in names]
            loaders = [
                partial(_decode_rle_mask, instances, height, width, path)
                for path, *instances in zip(paths, *segmentations[video["id"]], strict=True)
            ]
            image, alpha = ImageTrack.from_files(paths), ImageTrack(loaders)
            clips.append(Clip(paths[0].parent.name, image, alpha))
    return clips
