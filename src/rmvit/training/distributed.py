"""The process group of a run: a single process, or those that `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from rmvit.core.errors import OptionError


@dataclass(frozen=True)
class ProcessGroup:
    """This process's device and rank. Its methods are collective: every rank must call them."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    def gather(self, tensor: Tensor) -> Tensor:
        """Return every rank's `tensor`, stacked to shape (world_size, *tensor.shape)."""
        tensors = [tensor.contiguous().clone() for _ in range(self.world_size)]
        if self.world_size > 1:
            distributed.all_gather(tensors, tensor.contiguous())
        return torch.stack(tensors)

    def reduce_any(self, flag: bool) -> bool:
        """Return whether `flag` is true on any rank."""
        return bool(self.gather(torch.tensor([int(flag)], device=self.device)).any())


@contextmanager
def join_process_group(device: str) -> Iterator[ProcessGroup]:
    """Select `device` ("auto", "cpu" or "cuda"), and join `torchrun`'s group if there is one."""
    if device == "cuda" and not torch.cuda.is_available():
        raise OptionError("device cuda was requested, but PyTorch finds no CUDA GPU")
    local_device = torch.device("cpu")
    if device != "cpu" and torch.cuda.is_available():
        local_device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(local_device)
        torch.backends.cudnn.benchmark = True
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield ProcessGroup(local_device)
        return
    distributed.init_process_group("nccl" if local_device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(local_device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
