"""Executes tasks in this process: still images in a thread pool, other inputs one at a time."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from rmvit.conversion.converter import Converter, PreparedTask
from rmvit.conversion.planning import ConversionTask
from rmvit.conversion.results import Progress, ProgressCallback, TaskResult
from rmvit.core.errors import Cancelled, RmvitError, raise_if_cancelled, wrap_memory_errors
from rmvit.media.source import Source

MAX_PIXEL_COUNT = 64_000_000  # larger images are not converted concurrently, to bound memory

type TaskOutcome = tuple[ConversionTask, TaskResult | RmvitError]


def _capture_error[**P, T](
    task: ConversionTask, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
) -> T | RmvitError:
    """Return the result of `function`, or its `RmvitError`. `Cancelled` propagates."""
    try:
        with wrap_memory_errors(f"convert {task.input_path}"):
            return function(*args, **kwargs)
    except Cancelled:
        raise
    except RmvitError as error:
        return error


class LocalExecutor:
    """Calls `progress` and publishes outputs in task order, in the caller's thread."""

    def __init__(self, converter: Converter, progress: ProgressCallback) -> None:
        self._converter, self._progress = converter, progress
        self._worker_count = converter.image_threads.concurrent_input_count
        self._pool = ThreadPoolExecutor(self._worker_count, "rmvit still")
        self._pending_tasks: deque[PreparedTask] = deque()
        self._futures: deque[Future[Progress]] = deque()

    def execute_tasks(self, tasks: Iterable[ConversionTask]) -> Iterator[TaskOutcome]:
        """Yield each task with its result or its error. Only `Cancelled` ends the batch."""
        converter = self._converter
        for task in tasks:
            raise_if_cancelled(converter.is_cancelled)
            prepared = _capture_error(task, converter.prepare_task, task)
            if isinstance(prepared, RmvitError):
                yield task, prepared
            elif self._can_run_concurrently(prepared.source):
                yield from self._drain_queue(self._worker_count)
                # Enqueue before submitting, so that `close` cleans up after an interrupt here.
                self._pending_tasks.append(prepared)
                self._futures.append(self._pool.submit(self._write_image, prepared))
            else:
                yield from self._drain_queue(0)
                yield task, _capture_error(task, converter.complete_task, prepared, self._progress)
        yield from self._drain_queue(0)

    def close(self) -> None:
        """Join the worker threads and delete all unpublished outputs."""
        self._pool.shutdown(cancel_futures=True)
        for prepared in self._pending_tasks:
            prepared.close()

    def _can_run_concurrently(self, source: Source) -> bool:
        is_small_image = source.is_still and math.prod(source.size) <= MAX_PIXEL_COUNT
        return self._worker_count > 1 and is_small_image

    def _write_image(self, prepared: PreparedTask) -> Progress:
        updates: list[Progress] = []
        self._converter.write_outputs(prepared, updates.append)
        return updates[-1]

    def _publish_image(self, prepared: PreparedTask, future: Future[Progress]) -> TaskResult:
        self._progress(future.result())
        return self._converter.publish_outputs(prepared)

    def _drain_queue(self, max_pending_count: int) -> Iterator[TaskOutcome]:
        """Publish the oldest tasks until at most `max_pending_count` remain."""
        while len(self._futures) > max_pending_count:
            prepared = self._pending_tasks[0]
            future = self._futures.popleft()
            outcome = _capture_error(prepared.task, self._publish_image, prepared, future)
            yield prepared.task, outcome
            prepared.close()
            self._pending_tasks.popleft()
