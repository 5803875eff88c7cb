"""The registry of dataset layouts. Each maps a root directory, as published, to its clips."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from rmvit.core.errors import InputError
from rmvit.core.file_types import get_extension
from rmvit.core.validation import check_known_name
from rmvit.datasets import annotations, discovery
from rmvit.datasets.clip import Clip
from rmvit.datasets.discovery import find_paired_clips, find_unlabeled_clips


def _find_p3m_clips(root: Path) -> list[Clip]:
    name = "original_image" if (root / "original_image").is_dir() else "blurred_image"
    return find_paired_clips(root / name, root / "mask")


def _find_aim_clips(root: Path) -> list[Clip]:
    portraits = annotations.read_aim_portrait_names(root)
    return [c for c in find_paired_clips(root / "original", root / "mask") if c.name in portraits]


def _find_adobe_clips(root: Path) -> list[Clip]:
    return [
        replace(clip, name=f"{subset.name}/{clip.name}")
        for subset in (root / "Adobe-licensed images", root / "Other")
        for clip in find_paired_clips(subset / "fg", subset / "alpha", is_foreground=True)
    ]


def _find_composite_clips(root: Path) -> list[Clip]:
    """Find `<clip>/{com,pha}/<frame>` at any depth."""
    clips = []
    for path in filter(Path.is_dir, discovery.list_directory(root)):
        if (path / "com").is_dir() or (path / "pha").is_dir():
            clips += find_paired_clips(path / "com", path / "pha", clip_name=path.name)
        else:
            clips += [replace(c, name=f"{path.name}/{c.name}") for c in _find_composite_clips(path)]
    return clips


LAYOUTS: dict[str, Callable[[Path], list[Clip]]] = {
    "folder": lambda root: find_paired_clips(root / "image", root / "alpha"),
    "backgrounds": lambda root: find_unlabeled_clips(root, with_sequences=False),
    "videomatte": lambda root: find_paired_clips(root / "fgr", root / "pha", is_foreground=True),
    "composites": _find_composite_clips,
    "dvm": find_unlabeled_clips,
    "coco": annotations.find_coco_clips,
    "supervisely": annotations.find_supervisely_clips,
    "youtubevis": annotations.find_youtube_vis_clips,
    "ppm": lambda root: find_paired_clips(root / "image", root / "matte"),
    "p3m": _find_p3m_clips,
    "aim": _find_aim_clips,
    "adobe": _find_adobe_clips,
    "distinctions": lambda root: find_paired_clips(root / "FG", root / "GT", is_foreground=True),
    "indoor": lambda root: find_unlabeled_clips(root / "Images", with_sequences=False),
}
JSON_LAYOUTS = ("coco", "supervisely", "youtubevis", "aim")


def _select_listed_clips(clips: list[Clip], path: Path) -> list[Clip]:
    try:
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the list of names {path}: {error}") from error
    by_name = {name: clip for clip in clips for name in (PurePosixPath(clip.name).name, clip.name)}
    selected_names = set()
    for line in lines:
        if not (clip := by_name.get(line) or by_name.get(line.rpartition(".")[0])):
            raise InputError(f"{path} lists {line}, which is not in the dataset")
        selected_names.add(clip.name)
    return [clip for clip in clips if clip.name in selected_names]


def open_dataset(layout: str, root: Path, match: str = "*", only: str | None = None) -> list[Clip]:
    """List a dataset's clips without decoding their frames.

    Args:
        layout: A key of `LAYOUTS`.
        root: The dataset's root directory.
        match: Glob pattern that clip names must match.
        only: Path, relative to `root`, of a text file that lists the clips to keep, one per line.
            Directories and extensions are optional.

    Raises:
        InputError: If the files do not follow `layout`, or no clip is selected.
    """
    check_known_name(layout, LAYOUTS, "unknown layout")
    discovery.check_directory(root)
    clips = LAYOUTS[layout](root)
    clips = _select_listed_clips(clips, root / only) if only else clips
    if not (clips := [clip for clip in clips if fnmatchcase(clip.name, match)]):
        detail = "" if match == "*" else f" matching {match}"
        raise InputError(f"{root} contains no {layout} data{detail}")
    return clips


def list_dataset_files(layout: str, root: Path) -> Iterator[Path]:
    """Yield every file under `root` that `layout` could read, for overwrite protection."""
    extensions = discovery.TRACK_EXTENSIONS | ({"json"} if layout in JSON_LAYOUTS else set())
    for directory in [root / "image", root / "alpha"] if layout == "folder" else [root]:
        for parent, _, names in os.walk(directory, followlinks=True):
            yield from (Path(parent, n) for n in names if get_extension(Path(n)) in extensions)
