"""Turns the first termination signal into `KeyboardInterrupt`, and lets its cleanup finish."""

import signal
import sys
import time

CLEANUP_GRACE_SECONDS = 3  # a further signal is ignored for this long, and then kills the process


class InterruptHandler:
    """Handles SIGINT, SIGTERM and SIGHUP, except those that the parent ignores, as nohup does."""

    def __init__(self) -> None:
        self.interrupt_time: float | None = None

    def install(self) -> None:
        signal.signal(signal.SIGTERM, self._handle_signal)
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, self._handle_signal)
        if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            # Forwarded, because `train` and `studio` install their own SIGTERM handlers.
            signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))

    def _handle_signal(self, signal_number: int, frame: object) -> None:
        if self.interrupt_time is None:
            self.interrupt_time = time.monotonic()
            raise KeyboardInterrupt
        if time.monotonic() - self.interrupt_time > CLEANUP_GRACE_SECONDS:
            signal.signal(signal_number, signal.SIG_DFL)
            signal.raise_signal(signal_number)
