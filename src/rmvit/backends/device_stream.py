"""CUDA streams, CUDA graphs, and every transfer between the host and a device."""

import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from rmvit.core.errors import OptionError

WARMUP_RUN_COUNT = 3  # before a graph capture, so that libraries select kernels and allocate
ALIGNMENT_BYTES = 16  # of each array in a transfer buffer
_DEVICE_LOCK = threading.RLock()  # serializes graph captures, and all use of an Apple GPU


def _get_tensor_dtype(array: np.ndarray) -> torch.dtype:
    """uint16 is reinterpreted as int16, since PyTorch barely supports indexing it."""
    return torch.int16 if array.dtype == np.uint16 else getattr(torch, array.dtype.name)


class DeviceStream:
    """An ordered queue of device work, which overlaps with other streams' kernels and transfers.

    Only CUDA has streams, pinned memory and graphs. Other devices run the work in call order.
    """

    def __init__(self, device: torch.device, high_priority: bool = False) -> None:
        self.device = device
        self._stream = torch.cuda.Stream(device, -high_priority) if device.type == "cuda" else None

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make this the calling thread's stream. The other methods require it."""
        try:
            context = _DEVICE_LOCK if self._stream is None else torch.cuda.stream(self._stream)
            with torch.inference_mode(), context:
                yield
        except torch.OutOfMemoryError as error:
            raise OptionError("the GPU is out of memory; use --device cpu") from error

    def upload(self, *arrays: np.ndarray) -> list[Tensor]:
        """Copy `arrays` to the device in one asynchronous transfer."""
        padded_sizes = (array.nbytes + -array.nbytes % ALIGNMENT_BYTES for array in arrays)
        *offsets, byte_count = itertools.accumulate(padded_sizes, initial=0)
        is_pinned = self._stream is not None
        buffer = torch.empty(byte_count, dtype=torch.uint8, pin_memory=is_pinned)
        host_bytes = buffer.numpy()
        for array, offset in zip(arrays, offsets, strict=True):
            np.ndarray(array.shape, array.dtype, host_bytes, offset)[...] = array
        buffer = buffer.to(self.device, non_blocking=is_pinned)
        return [
            buffer[offset : offset + array.nbytes].view(_get_tensor_dtype(array)).view(array.shape)
            for array, offset in zip(arrays, offsets, strict=True)
        ]

    def download(self, *tensors: Tensor) -> list[np.ndarray]:
        """Copy `tensors`, widest dtype first, in one transfer. Synchronizes only this stream."""
        buffer = torch.cat([tensor.contiguous().view(-1).view(torch.uint8) for tensor in tensors])
        ends = list(itertools.accumulate(tensor.nbytes for tensor in tensors))
        chunks = np.split(buffer.cpu().numpy(), ends[:-1])
        dtypes = {torch.uint8: np.uint8, torch.int16: np.uint16, torch.float32: np.float32}
        return [
            c.view(dtypes[t.dtype]).reshape(t.shape) for c, t in zip(chunks, tensors, strict=True)
        ]

    def record_use(self, tensor: Tensor) -> Tensor:
        """Keep the allocator from reusing another stream's `tensor` while this stream reads it."""
        if self._stream is not None:
            tensor.record_stream(self._stream)
        return tensor

    def capture_graph(self, function: Callable[[], None]) -> Callable[[], None]:
        """Warm up `function`, and return it as a CUDA graph: one launch instead of hundreds.

        It must read and write the same tensors on every call, and never synchronize.
        """
        for _ in range(WARMUP_RUN_COUNT):
            function()
        if self._stream is None:
            return function
        graph = torch.cuda.CUDAGraph()
        with _DEVICE_LOCK, torch.cuda.graph(graph, None, self._stream, "thread_local"):
            function()
        return graph.replay
