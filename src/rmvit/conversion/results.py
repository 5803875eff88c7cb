"""Progress reports and results of a conversion."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from rmvit.core.errors import RmvitError


@dataclass(frozen=True)
class Progress:
    """The argument of the `progress` callback.

    Attributes:
        input: Path of the current input.
        frames: Number of frames written for this input.
        total: Estimated frame count of this input, or None if its header has none.
        fps: Mean throughput for this input, in frames per second.
        device: Name of the inference device.
        number: One-based index of this input in its batch.
        inputs: Number of inputs in the batch.
    """

    input: Path
    frames: int
    total: int | None
    fps: float
    device: str
    number: int = 1
    inputs: int = 1


type ProgressCallback = Callable[[Progress], None]


@dataclass(frozen=True)
class TaskResult:
    """The result of one `ConversionTask`."""

    frame_count: int
    device_name: str


@dataclass
class Result:
    """The return value of `rmvit.convert`.

    Attributes:
        outputs: Paths written by this call, excluding mattes.
        frames: Number of frames written, over all outputs.
        seconds: Elapsed wall-clock time.
        device: Name of the inference device.
        skipped: Batch inputs that a previous run completed.
        ignored: Files in a batch without an image or video extension, and symbolic links to an
            ancestor or to an output directory.
        failures: The error of each batch input or subdirectory that failed.
    """

    outputs: list[Path] = field(default_factory=list)
    frames: int = 0
    seconds: float = 0.0
    device: str = ""
    skipped: list[Path] = field(default_factory=list)
    ignored: list[Path] = field(default_factory=list)
    failures: dict[Path, RmvitError] = field(default_factory=dict)


class BatchError(RmvitError):
    """The inputs in `result.failures` failed; all other inputs of the batch were converted."""

    def __init__(self, result: Result) -> None:
        input_count = len(result.failures) + len(result.outputs) + len(result.skipped)
        super().__init__(f"{len(result.failures)} of {input_count} files failed")
        self.result = result

    def __reduce__(self) -> tuple[object, ...]:
        # The default implementation would pass the message to `__init__`.
        return type(self), (self.result,), vars(self)
