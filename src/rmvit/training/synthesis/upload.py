"""Asynchronous host-to-device copies of augmentation parameters."""

import numpy as np
import torch
from torch import Tensor


def upload_values(values: object, reference: Tensor) -> Tensor:
    """Copy array-like `values` to `reference`'s device as float32, without synchronizing."""
    tensor = torch.from_numpy(np.array(values, np.float32, order="C"))
    if reference.is_cuda:
        return tensor.pin_memory().to(reference.device, non_blocking=True)
    return tensor
