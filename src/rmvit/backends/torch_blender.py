"""Temporal filtering, the guided filter and blending on a GPU."""

import functools
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rmvit.backends.device_stream import DeviceStream
from rmvit.compositing.array_blender import ArrayBlender
from rmvit.compositing.blender import BlendInputs
from rmvit.compositing.guided_filter import (
    WINDOW_SIDE,
    GuidedFilterCoefficients,
    fit_windows,
    get_guide_projection,
    project_channels,
)
from rmvit.compositing.matte import Matte
from rmvit.core.frame import Array, Frame, Planes
from rmvit.core.geometry import GUIDE_RADIUS

# One stream per device, so that any blender can read another's tensors without synchronization.
_get_shared_stream = functools.cache(DeviceStream)


def _quantize_alpha(alpha: Tensor) -> Tensor:
    return (alpha * 255).round().clamp(0, 255)


class TorchBlender(ArrayBlender):
    """Runs on a stream apart from the network's, so that it overlaps the next frame's inference."""

    xp = torch

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._stream = _get_shared_stream(device)

    def _upload(self, *arrays: Array) -> list[Tensor]:
        """Upload the NumPy arrays among `arrays` in one transfer; tensors pass through."""
        host_arrays = [array for array in arrays if isinstance(array, np.ndarray)]
        uploaded = iter(self._stream.upload(*host_arrays) if host_arrays else ())
        return [
            next(uploaded) if isinstance(array, np.ndarray) else self._stream.record_use(array)
            for array in arrays
        ]

    def _download(self, *arrays: Tensor) -> list[np.ndarray]:
        return self._stream.download(*arrays)

    def upload_frame(self, frame: Frame) -> Frame:
        assert frame.downsampled is not None
        with self._stream.activate():
            *planes, colors = self._upload(*frame.planes, frame.downsampled.colors)
        downsampled = replace(frame.downsampled, device_colors=colors)
        return replace(frame, device_planes=tuple(planes), downsampled=downsampled)

    def download_alpha(self, alpha: Array) -> np.ndarray:
        with self._stream.activate():
            return self._download(_quantize_alpha(*self._upload(alpha)).byte())[0]

    def mix_alpha(self, alpha: Array, previous: Array, weights: Array, max_change: float) -> Tensor:
        with self._stream.activate():
            alpha, previous, weights = self._upload(alpha, previous, weights)
            return super().mix_alpha(alpha, previous, weights, max_change)

    def fit_coefficients(self, matte: Matte) -> GuidedFilterCoefficients:
        """Solve every window: selecting the edge windows would need a synchronization."""
        if isinstance(matte.alpha, np.ndarray):
            return super().fit_coefficients(matte)
        assert matte.downsampled.device_colors is not None, "the frame was not uploaded"
        with self._stream.activate():
            alpha, colors = self._upload(matte.alpha, matte.downsampled.device_colors)
            guide = project_channels(get_guide_projection(matte), colors.float().unbind(2))
            images = F.pad(torch.stack([*guide, alpha])[:, None], [GUIDE_RADIUS] * 4, "replicate")
            windows = F.unfold(images, WINDOW_SIDE)
            is_inside = F.unfold(torch.ones_like(alpha)[None, None], WINDOW_SIDE, 1, GUIDE_RADIUS)
            rows = fit_windows(matte, windows, is_inside[0], lambda a, b: (a * b).sum(1))
            minimum, maximum = _quantize_alpha(windows[-1]).view(-1, *alpha.shape).aminmax(dim=0)
            is_opaque, is_edge = minimum == 255, (minimum < 255) & (maximum > 0)
            values = torch.where(is_edge, torch.stack(rows).view(4, *alpha.shape), 0)
            values[3] += is_opaque
            return GuidedFilterCoefficients(values, is_opaque.short() * 255 - is_edge.short())

    def refine_alpha(self, coefficients: GuidedFilterCoefficients, planes: Planes) -> np.ndarray:
        with self._stream.activate():
            return super().refine_alpha(coefficients, planes)

    def blend_planes(self, inputs: BlendInputs, alpha: np.ndarray) -> Planes:
        with self._stream.activate():
            return super().blend_planes(inputs, alpha)

    def refine_and_blend(
        self, coefficients: GuidedFilterCoefficients, inputs: BlendInputs
    ) -> tuple[Planes, np.ndarray]:
        with self._stream.activate():
            return super().refine_and_blend(coefficients, inputs)
