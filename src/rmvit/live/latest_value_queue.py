"""A single-item queue that drops stale items."""

import threading


class LatestValueQueue[T]:
    """Thread-safe. `put` never blocks: it replaces a pending item and counts it as dropped."""

    def __init__(self) -> None:
        self._item: T | None = None
        self._condition = threading.Condition()
        self.is_closed, self.dropped_count = False, 0

    def put(self, item: T) -> None:
        with self._condition:
            self.dropped_count += self._item is not None
            self._item = item
            self._condition.notify_all()

    def close(self) -> None:
        """Signal the end of input. A pending item can still be read."""
        with self._condition:
            self.is_closed = True
            self._condition.notify_all()

    def get(self, timeout: float | None = None) -> T | None:
        """Remove and return the item, or None after `timeout` seconds or once closed and empty."""
        with self._condition:
            self._condition.wait_for(lambda: self._item is not None or self.is_closed, timeout)
            item, self._item = self._item, None
            return item
