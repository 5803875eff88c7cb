"""The interface of every writer. A sink writes to a temporary path until its output is complete."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from rmvit.core.atomic_write import TemporaryOutput, publish_file, wrap_write_errors
from rmvit.core.frame import Frame
from rmvit.core.output_paths import OutputPath
from rmvit.core.sequence_pattern import SequencePattern
from rmvit.media.formats import OutputFormat, get_format_for_path
from rmvit.media.source import Source

type SinkContent = Literal["composite", "cutout", "matte"]


@dataclass(frozen=True)
class SinkConfig:
    """The parameters of `open_sink`. Construct it with `for_output`."""

    path: Path
    pattern: SequencePattern | None  # set if `path` names an image sequence
    format: OutputFormat
    content: SinkContent
    source: Source
    quality: int
    threads: int
    use_gpu_encoder: bool = False

    @classmethod
    def for_output(
        cls,
        output: OutputPath,
        source: Source,
        *,
        quality: int,
        threads: int,
        content: SinkContent = "composite",
        use_gpu_encoder: bool = False,
    ) -> Self:
        """Configure a sink in the format that the extension of `output` selects.

        Args:
            output: The file or image sequence to write.
            source: Supplies the size, time base, audio, subtitles and metadata.
            quality: Encoder quality, 0 to 100.
            threads: Number of encoder threads.
            content: Write color only ("composite"), color and alpha ("cutout"), or alpha only
                ("matte").
            use_gpu_encoder: Whether H.264 can be encoded with NVENC, if it is available.

        Raises:
            OptionError: If the extension is not a supported output format.
        """
        path, format = output.path, get_format_for_path(output.path)
        return cls(path, output.pattern, format, content, source, quality, threads, use_gpu_encoder)


class Sink(ABC):
    """Call `write` for each frame, then `finish` and `publish`. Always call `close`."""

    def __init__(self, config: SinkConfig) -> None:
        with wrap_write_errors(config.path):
            self._temporary_output = TemporaryOutput(config.path)  # also creates the parents
        self.config, self.temporary_path = config, self._temporary_output.output_path

    @abstractmethod
    def write(self, frame: Frame) -> None:
        """Encode `frame`, of the source's size and in the format's `select_color_format`."""

    def finish(self) -> None:  # noqa: B027
        """Flush buffered data. The output is then complete, but still at `temporary_path`."""

    def publish(self) -> None:
        """Atomically rename the finished output to `config.path`."""
        with wrap_write_errors(self.config.path):
            publish_file(self.temporary_path, self.config.path)

    def close(self) -> None:
        """Release resources and delete any output that was not published."""
        self._temporary_output.close()
