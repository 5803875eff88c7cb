"""Selects the reader or writer for a path. PyAV and Pillow are imported only when required."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

from rmvit.core.errors import InputError
from rmvit.core.file_types import IMAGE_EXTENSIONS, get_extension
from rmvit.core.sequence_pattern import SequencePattern, find_placeholder
from rmvit.media.sink import Sink, SinkConfig
from rmvit.media.source import FULL_RANGE, Source, TimeRange


def open_source(
    path: Path,
    time_range: TimeRange = FULL_RANGE,
    frame_rate: Fraction = Fraction(25),
    threads: int = 1,
) -> Source:
    """Read the header of a video, an image or an image sequence.

    Args:
        path: A file, or a sequence pattern such as `frames/%04d.png`.
        time_range: The part to read; ignored for a still image.
        frame_rate: Frames per second of an image sequence; ignored for other inputs.
        threads: Number of threads for decoding and filtering video.

    Raises:
        InputError: If the input is missing, unreadable, corrupt or too large.
    """
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()  # `Path.exists` returns False for every error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    pattern = None if path.exists() else SequencePattern.parse(path)
    if not (pattern or path.exists()) and find_placeholder(path.name):
        extensions = ", .".join(sorted(IMAGE_EXTENSIONS))
        raise InputError(f"{path}: the extension of an image sequence must be one of .{extensions}")
    if not (pattern or path.is_file()):
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    if get_extension(path) in IMAGE_EXTENSIONS:
        from rmvit.media.image_reader import SequenceReader, open_image_source

        if pattern:
            return SequenceReader(path, pattern, time_range, frame_rate)
        return open_image_source(path, time_range)
    from rmvit.media.video_reader import VideoReader

    return VideoReader(path, time_range, threads)


def open_sink(config: SinkConfig) -> Sink:
    """Create the writer for `config`. The caller must close it."""
    if config.format.codec is None:
        from rmvit.media.image_writer import SequenceWriter, StillWriter

        return SequenceWriter(config, config.pattern) if config.pattern else StillWriter(config)
    from rmvit.media.video_writer import VideoWriter

    return VideoWriter(config)
