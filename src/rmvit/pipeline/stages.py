"""Overlaps decoding, matte estimation and compositing in threads joined by bounded queues."""

import queue
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from rmvit.compositing.compositor import Compositor
from rmvit.core.frame import Frame
from rmvit.matting.estimator import MatteEstimator, Prompt

QUEUE_CAPACITY = 3  # frames between two stages, which bounds memory


def prefetch_items[T](items: Iterator[T]) -> Generator[T]:
    """Yield `items`, and any exception, from a worker thread. Closing stops and joins it."""
    entries: queue.Queue[tuple[T] | BaseException] = queue.Queue(QUEUE_CAPACITY)

    def produce_entries() -> None:
        try:
            while True:
                entries.put((next(items),))
        except BaseException as error:  # StopIteration too, which the consumer handles
            with suppress(queue.ShutDown):
                entries.put(error)

    thread = threading.Thread(target=produce_entries, name="rmvit stage", daemon=True)
    thread.start()
    try:
        while isinstance(entry := entries.get(), tuple):
            yield entry[0]
        if not isinstance(entry, StopIteration):
            raise entry
    finally:
        entries.shutdown(immediate=True)
        thread.join()


@contextmanager
def run_pipeline(
    frames: Iterator[Frame],
    estimator: MatteEstimator,
    compositor: Compositor,
    prefetch_stage_count: int,
    prompts: Sequence[Prompt] = (),
) -> Iterator[Iterator[Frame]]:
    """Provide an iterator of composited frames, in order. Exiting joins the worker threads.

    Args:
        frames: The decoded input.
        estimator: Produces one matte per frame, and may read ahead.
        compositor: Must use `estimator.blender`.
        prefetch_stage_count: Worker threads, 0 to 3. The first runs the network, the second
            takes over decoding and preprocessing, and the third takes over compositing.
        prompts: Passed to `estimator.estimate_mattes`.
    """
    with ExitStack() as stack:

        def start_stage[T](items: Iterator[T], min_stage_count: int) -> Iterator[T]:
            if prefetch_stage_count < min_stage_count:
                return items
            return stack.enter_context(closing(prefetch_items(items)))

        frames = start_stage(map(estimator.preprocess_frame, frames), min_stage_count=2)
        mattes = start_stage(estimator.estimate_mattes(frames, prompts), min_stage_count=1)
        yield start_stage(map(compositor, mattes), min_stage_count=3)
