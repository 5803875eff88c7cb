"""Exception types. Each message is a single line that states the cause and is safe to display."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# OpenCV, OpenVINO, PyTorch, `threading` and the dynamic linker do not raise `MemoryError`.
_ALLOCATION_FAILURE_PATTERN = (
    "Failed to allocate|bad_alloc|out of memory|can't allocate memory|Cannot allocate memory"
    "|can't start new thread|failed to map segment"
)


class RmvitError(Exception):
    """Base class of all expected errors."""


class OptionError(RmvitError, ValueError):
    """An argument, option or recipe is invalid."""


class InputError(RmvitError):
    """An input file is missing, unreadable, corrupt or too large for the available memory."""


class OutputError(RmvitError):
    """An output cannot be written, or writing it would destroy existing data."""


class StreamError(RmvitError):
    """A live source or sink is unreachable or has disconnected."""


class TrainingError(RmvitError):
    """A training run cannot continue."""


class Cancelled(RmvitError):
    """The caller cancelled the job. Incomplete outputs have been deleted."""


@contextmanager
def wrap_memory_errors(action: str) -> Iterator[None]:
    """Re-raise any library's allocation failure as `InputError`: "not enough memory to ACTION"."""
    try:
        yield
    except RmvitError:
        raise
    except Exception as error:
        if not (
            isinstance(error, MemoryError) or re.search(_ALLOCATION_FAILURE_PATTERN, str(error))
        ):
            raise
        traceback.clear_frames(error.__traceback__)  # frees the arrays that the frames reference
        raise InputError(f"not enough memory to {action}") from error


def raise_if_cancelled(is_cancelled: Callable[[], bool]) -> None:
    """Raise `Cancelled` if `is_cancelled` returns True."""
    if is_cancelled():
        raise Cancelled("cancelled")
