"""Finds clips in directories, and pairs images with their mattes by name."""

import re
from collections.abc import Iterator
from pathlib import Path

from rmvit.core.errors import InputError
from rmvit.core.file_types import OPENCV_IMAGE_EXTENSIONS, OPENCV_VIDEO_EXTENSIONS, get_extension
from rmvit.datasets.clip import Clip, ImageTrack, Track, VideoTrack

TRACK_EXTENSIONS = OPENCV_IMAGE_EXTENSIONS | OPENCV_VIDEO_EXTENSIONS

type Entry = Path | list[Path]  # an image or video file, or the frames of an image sequence


def check_directory(path: Path) -> None:
    """Raise `InputError` unless `path` is a directory."""
    if not path.is_dir():
        raise InputError(f"{path}: no such directory")


def list_directory(directory: Path) -> list[Path]:
    """Return the non-hidden entries of `directory` in natural sort order: 9 precedes 10."""
    check_directory(directory)
    return sorted(
        (path for path in directory.iterdir() if not path.name.startswith(".")),
        key=lambda path: [s.zfill(20) if s.isdigit() else s for s in re.split(r"(\d+)", path.name)],
    )


def list_images(directory: Path) -> list[Path]:
    """Return the entries of `list_directory` that have an image extension."""
    return [p for p in list_directory(directory) if get_extension(p) in OPENCV_IMAGE_EXTENSIONS]


def find_entries(directory: Path, with_sequences: bool = True) -> dict[str, Entry]:
    """Search `directory` recursively for images and videos.

    Args:
        directory: The directory to search.
        with_sequences: Whether a subdirectory that contains images is one image sequence.

    Returns:
        Entries keyed by POSIX path relative to `directory`, without extension.
    """
    entries: dict[str, Entry] = {}

    def walk_directory(parent: Path) -> Iterator[tuple[Path, Entry]]:
        for path in list_directory(parent):
            if not path.is_dir():
                if get_extension(path) in TRACK_EXTENSIONS:
                    yield path.with_suffix(""), path
            elif with_sequences and (frames := list_images(path)):
                yield path, frames
            else:
                yield from walk_directory(path)

    for path, entry in walk_directory(directory):
        name = path.relative_to(directory).as_posix()
        if name in entries:
            raise InputError(f"two files in {directory} are named {name}")
        entries[name] = entry
    return entries


def _list_files(entry: Entry) -> list[Path]:
    return entry if isinstance(entry, list) else [entry]


def open_track(entry: Entry, grayscale: bool = False) -> Track:
    """Return a track that decodes `entry` on demand, as RGB or as a `grayscale` matte."""
    if isinstance(entry, Path) and get_extension(entry) in OPENCV_VIDEO_EXTENSIONS:
        return VideoTrack(entry, grayscale)
    return ImageTrack.from_files(_list_files(entry), grayscale)


def find_unlabeled_clips(directory: Path, with_sequences: bool = True) -> list[Clip]:
    """Return a clip without alpha for each result of `find_entries`."""
    entries = find_entries(directory, with_sequences)
    return [Clip(name, open_track(entry)) for name, entry in entries.items()]


def find_paired_clips(
    image_directory: Path,
    alpha_directory: Path,
    is_foreground: bool = False,
    clip_name: str | None = None,
) -> list[Clip]:
    """Pair each entry of `image_directory` with the entry of the same name in `alpha_directory`.

    Args:
        image_directory: Contains the color frames.
        alpha_directory: Contains the mattes.
        is_foreground: Whether the images are foreground colors, with no background in the edges.
        clip_name: If set, the two directories contain the frames of one clip with this name.

    Raises:
        InputError: If a file is unpaired, or the frame counts of a pair differ.
    """
    images, alphas = find_entries(image_directory), find_entries(alpha_directory)
    image_files = _index_files(images, image_directory)
    alpha_files = _index_files(alphas, alpha_directory)
    check_paired(image_files, alpha_files, alpha_directory)
    check_paired(alpha_files, image_files, image_directory)
    if clip_name is not None:
        images, alphas = {clip_name: [*image_files.values()]}, {clip_name: [*alpha_files.values()]}
    clips = []
    for name, entry in images.items():
        image, alpha = open_track(entry), open_track(alphas[name], grayscale=True)
        if len(image) != len(alpha):
            path = image_directory / name
            raise InputError(f"{path} has {len(image)} frames, but its matte has {len(alpha)}")
        clips.append(Clip(name, image, alpha, image if is_foreground else None))
    return clips


def _index_files(entries: dict[str, Entry], directory: Path) -> dict[Path, Path]:
    paths = (path for entry in entries.values() for path in _list_files(entry))
    return {path.relative_to(directory).with_suffix(""): path for path in paths}


def check_paired[K](files: dict[K, Path], others: dict[K, Path], other_directory: Path) -> None:
    """Raise `InputError` if a key of `files` is not in `others`, the files of `other_directory`."""
    if unpaired := [path for key, path in files.items() if key not in others]:
        suffix = f" (and {len(unpaired) - 1} more)" if len(unpaired) > 1 else ""
        raise InputError(f"{unpaired[0]} has no matching file in {other_directory}{suffix}")
