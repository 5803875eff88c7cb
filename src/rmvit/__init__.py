"""Cut people out of video in real time, with no green screen, trimap or GPU."""

import importlib
from typing import TYPE_CHECKING

from rmvit.core.errors import Cancelled, InputError, OptionError, OutputError, RmvitError

if TYPE_CHECKING:
    from rmvit.conversion.api import convert
    from rmvit.conversion.results import BatchError, Progress, Result
    from rmvit.matting.matter import Matter

__all__ = [
    "BatchError",
    "Cancelled",
    "InputError",
    "Matter",
    "OptionError",
    "OutputError",
    "Progress",
    "Result",
    "RmvitError",
    "convert",
]

# Imported lazily, because `rmvit --help` and training need none of their dependencies.
_LAZY_EXPORT_MODULES = {
    "Matter": "matting.matter",
    "convert": "conversion.api",
    **dict.fromkeys(["BatchError", "Progress", "Result"], "conversion.results"),
}


def __getattr__(name: str) -> object:
    if name not in _LAZY_EXPORT_MODULES:
        raise AttributeError(f"module 'rmvit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rmvit.{_LAZY_EXPORT_MODULES[name]}"), name)
