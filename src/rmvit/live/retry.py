"""Restarts failed tasks with exponential backoff."""

import logging
import threading
import time
from collections.abc import Callable

from rmvit.core.errors import RmvitError

BACKOFF_SECONDS = (0.5, 1, 2, 4, 8)  # before each retry; the last value repeats
BACKOFF_RESET_SECONDS = 20  # an attempt that lasts this long resets the backoff

logger = logging.getLogger(__name__)


class RetryingTask:
    """A task that is retried after a failure, provided that some attempt has become healthy.

    A failure at start-up is probably a configuration error, so it is raised instead.

    Args:
        name: Identifies the task in log messages.
        function: One attempt. It calls `mark_healthy` once it has made progress.
        is_retryable: If false, every failure is raised.
    """

    def __init__(self, name: str, function: Callable[[], None], is_retryable: bool = True) -> None:
        self.name, self._function, self._is_retryable = name, function, is_retryable
        self.is_healthy = False  # whether the current attempt has made progress

    def mark_healthy(self, description: str) -> None:
        """Record progress, and log `description` once per attempt."""
        if not self.is_healthy:
            self.is_healthy = True
            logger.info("%s: %s", self.name, description)

    def run(self, stop_event: threading.Event) -> None:
        """Block until an attempt returns, a failure is raised, or `stop_event` is set."""
        failure_count, was_healthy = 0, False
        while not stop_event.is_set():
            start_time = time.monotonic()
            try:
                return self._function()
            except Exception as error:
                was_healthy, self.is_healthy = was_healthy or self.is_healthy, False
                if self._is_retryable and stop_event.is_set():
                    return
                if not (self._is_retryable and was_healthy):
                    raise
                if time.monotonic() - start_time > BACKOFF_RESET_SECONDS:
                    failure_count = 0
                delay = BACKOFF_SECONDS[min(failure_count, len(BACKOFF_SECONDS) - 1)]
                failure_count += 1
                # Another library's message could contain a stream URL.
                reason = str(error) if isinstance(error, RmvitError) else type(error).__name__
                logger.warning("%s failed (%s); retrying in %s s", self.name, reason, delay)
                stop_event.wait(delay)
