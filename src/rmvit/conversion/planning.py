"""Maps inputs to output paths, as picklable tasks. Nothing here writes a file."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rmvit.core.errors import InputError, OptionError, RmvitError, raise_if_cancelled
from rmvit.core.file_types import IMAGE_EXTENSIONS, VIDEO_EXTENSIONS, get_extension
from rmvit.core.options import OutputOptions
from rmvit.core.output_paths import OutputPath, normalize_name
from rmvit.core.sequence_pattern import SequencePattern
from rmvit.media import formats
from rmvit.media.factory import open_source

INPUT_EXTENSIONS = IMAGE_EXTENSIONS | VIDEO_EXTENSIONS
# A matte has the output's extension, except for these formats, which would degrade it.
MATTE_EXTENSIONS = {"jpg": "png", "jpeg": "png", "gif": "mp4"}
_LITERAL_PERCENT = re.compile(r"\d%d|%d\s")  # "50%d off.png", but not "frame_%d.png"


@dataclass(frozen=True)
class ConversionTask:
    """One input and its outputs.

    Attributes:
        input_path: A video, an image or an image sequence pattern.
        output_paths: The main output, optionally followed by the matte.
        index: Zero-based index of the task in its batch.
    """

    input_path: Path
    output_paths: tuple[OutputPath, ...]
    index: int = 0


@dataclass
class BatchPlan:
    """The tasks of a batch, and the paths that have none.

    Attributes:
        input_directories: The input directory, and the links in it to other directories.
        tasks: One task for each video and image.
        ignored: Files of unsupported types, and links to directories that were not followed.
        failures: The error of each unreadable directory.
    """

    input_directories: list[Path]
    tasks: list[ConversionTask] = field(default_factory=list)
    ignored: list[Path] = field(default_factory=list)
    failures: dict[Path, RmvitError] = field(default_factory=dict)


def plan_file(input_path: Path, output_path: Path, options: OutputOptions) -> ConversionTask:
    """Return the task for a single input. `options.format`, if set, must match `output_path`."""
    format = options.format and formats.get_format(options.extension, f"format {options.format}")
    if format and format != formats.get_format_for_path(output_path):
        raise OptionError(
            f"--format {options.format} applies only to directories; "
            f"the extension of {output_path} selects its format"
        )
    paths = (Path(path) for path in (output_path, options.matte) if path is not None)
    return ConversionTask(input_path, tuple(_parse_output_path(path, input_path) for path in paths))


def plan_batch(
    input_directory: Path,
    output_directory: Path,
    options: OutputOptions,
    is_cancelled: Callable[[], bool],
) -> BatchPlan:
    """Plan one task for each video and image under `input_directory`, in sorted order.

    Raises:
        OptionError: If the directories overlap or `options.format` is unknown.
        InputError: If there are no inputs.
        Cancelled: If `is_cancelled` returns True.
    """
    roots = [output_directory, *([Path(options.matte)] if options.matte else [])]
    _check_output_directories(input_directory, roots)
    extension = options.extension
    formats.get_format(extension, f"format {options.format}")
    extensions = [extension, MATTE_EXTENSIONS.get(extension, extension)][: len(roots)]
    plan = BatchPlan([input_directory])
    input_paths: list[Path] = []
    for path in _walk_files(input_directory, {root.resolve() for root in roots}, plan):
        (input_paths if get_extension(path) in INPUT_EXTENSIONS else plan.ignored).append(path)
    if not input_paths:
        error = InputError(f"{input_directory} contains no videos or images")
        raise next(iter(plan.failures.values()), error)
    suffixes: dict[Path, list[str]] = {}
    for path in input_paths:
        raise_if_cancelled(is_cancelled)
        is_still = _is_still_image(path)
        suffixes[path.relative_to(input_directory)] = [
            _get_output_suffix(extension, is_still) for extension in extensions
        ]
    stems = assign_output_stems(suffixes)
    for index, path in enumerate(suffixes):
        output_stems = (root / stems[path] for root in roots)
        output_paths = tuple(map(_build_output_path, output_stems, suffixes[path], extensions))
        plan.tasks.append(ConversionTask(input_directory / path, output_paths, index))
    return plan


def assign_output_stems(suffixes: dict[Path, list[str]]) -> dict[Path, Path]:
    """Map each input to an output path without suffix, unique on case-insensitive volumes.

    Args:
        suffixes: The suffixes of each input's outputs; "" for the directory of a sequence.
    """

    def get_keys(stem: Path, stem_suffixes: list[str]) -> set[str]:
        """Return the names that `stem` reserves: its outputs, and itself, marked by a slash."""
        return {normalize_name(f"{stem}{suffix}") for suffix in ("/", *stem_suffixes)}

    used_keys = {
        key for path in suffixes for parent in path.parents for key in get_keys(parent, [""])
    }
    keys = {path: get_keys(path.with_suffix(""), suffixes[path]) for path in suffixes}
    key_counts = Counter(itertools.chain(used_keys, *keys.values()))
    stems = {
        path: path.with_suffix("")
        for path in keys
        if all(key_counts[key] == 1 for key in keys[path])
    }
    used_keys.update(*(keys[path] for path in stems))
    for path in suffixes:
        if path not in stems:
            candidates = (path.with_name(path.name + f"-{n}" * (n > 1)) for n in itertools.count(1))
            stems[path] = next(
                stem for stem in candidates if used_keys.isdisjoint(get_keys(stem, suffixes[path]))
            )
            used_keys |= get_keys(stems[path], suffixes[path])
    return stems


def _check_output_directories(input_directory: Path, roots: list[Path]) -> None:
    resolved_roots = [root.resolve() for root in roots]
    if input_directory.resolve() in resolved_roots or any(
        first.is_relative_to(second) for first, second in itertools.permutations(resolved_roots, 2)
    ):
        names = ", ".join(map(str, [input_directory, *roots]))
        raise OptionError(f"input, output and matte must be separate directories, got {names}")
    for root in roots:
        if not root.is_dir() and (root.exists() or get_extension(root) in formats.OUTPUT_FORMATS):
            raise OptionError(
                f"{input_directory} is a directory, so {root} must be a directory; --format "
                "selects the output format, and a pattern such as frames/%04d.png names a sequence"
            )


def _walk_files(directory: Path, output_roots: set[Path], plan: BatchPlan) -> Iterator[Path]:
    """Yield the non-hidden files outside the resolved `output_roots`, following symbolic links.

    Adds linked and unreadable directories to `plan`.
    """

    def record_failure(error: OSError) -> None:
        message = f"cannot read {error.filename}: {error.strerror}"
        plan.failures[Path(error.filename)] = InputError(message)

    def should_enter(path: Path) -> bool:
        target = path.resolve()
        if not (path.is_symlink() or path.is_junction()):
            return target not in output_roots
        ancestors = path.parents[: len(path.parts) - len(directory.parts)]
        is_cycle = any(ancestor.resolve().is_relative_to(target) for ancestor in ancestors)
        if not is_cycle:
            plan.input_directories.append(path)
        if is_cycle or any(target.is_relative_to(root) for root in separate_roots):
            plan.ignored.append(path)
            return False
        return True

    # An output root that contains the input directory also contains files that are not outputs.
    separate_roots = [root for root in output_roots if not directory.resolve().is_relative_to(root)]
    for parent, subdirectories, names in os.walk(
        directory, onerror=record_failure, followlinks=True
    ):
        subdirectories[:] = [
            name
            for name in sorted(subdirectories)
            if not name.startswith(".") and should_enter(Path(parent, name))
        ]
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _is_still_image(path: Path) -> bool:
    """Read an image's header, because PNG, WebP and AVIF files can be animations."""
    if get_extension(path) not in IMAGE_EXTENSIONS:
        return False
    with suppress(RmvitError):  # the task fails with the same error when it is executed
        return open_source(path).is_still
    return True


def _parse_output_path(path: Path, input_path: Path) -> OutputPath:
    """Treat a name such as `50%d off.png` as literal if the input is a still image."""
    output = OutputPath.parse(path)
    is_ambiguous = (
        output.pattern
        and "%0" not in path.name
        and _LITERAL_PERCENT.search(path.name)
        and input_path.is_file()
    )
    return OutputPath(output.path) if is_ambiguous and _is_still_image(input_path) else output


def _get_output_suffix(extension: str, is_still: bool) -> str:
    """Return the suffix of an output file, or "" if the output is a sequence in a directory."""
    if formats.OUTPUT_FORMATS[extension].codec is None:
        return f".{extension}" if is_still else ""
    return ".png" if is_still else f".{extension}"


def _build_output_path(stem: Path, suffix: str, extension: str) -> OutputPath:
    if suffix:
        return OutputPath(stem.with_name(stem.name + suffix))
    return OutputPath(stem / f"%06d.{extension}", SequencePattern(stem, "", 6, f".{extension}"))
