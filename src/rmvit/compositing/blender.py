"""The interface of the per-pixel kernels: filtering alpha, upsampling it, and blending.

An edge pixel's foreground color is estimated from the nearby foreground and background colors, as
in Forte and Pitié 2021, Approximate Fast Foreground Colour Estimation.

`NumbaBlender` runs compiled loops. `ArrayBlender` runs vectorized operations, which need no
compiler and also run on a GPU. From the same coefficients, both perform the same float32
operations in the same order, so their outputs are identical.
"""

import functools
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from rmvit.compositing.guided_filter import GuidedFilterCoefficients, fit_coefficients
from rmvit.compositing.matte import Matte, quantize_alpha
from rmvit.core.frame import Array, Frame, Planes
from rmvit.core.geometry import Size


class SamplingGrid(NamedTuple):
    """For each output row and column, the two input indices and the weight of the second."""

    top: Array
    bottom: Array
    y_weights: Array
    left: Array
    right: Array
    x_weights: Array


@functools.lru_cache(16)
def compute_sampling_grid(output_size: Size, input_size: Size) -> SamplingGrid:
    """Return the uint32 indices and float32 weights of bilinear upsampling."""

    def compute_axis(output_length: int, input_length: int) -> tuple[np.ndarray, ...]:
        position = ((np.arange(output_length) + 0.5) * input_length / output_length - 0.5).clip(0)
        index = np.minimum(position.astype(np.uint32), input_length - 1)
        return index, np.minimum(index + 1, input_length - 1), (position - index).astype(np.float32)

    rows, columns = map(compute_axis, output_size, input_size)
    return SamplingGrid(*rows, *columns)


class BlendInputs(NamedTuple):
    """The inputs of a blend, except alpha."""

    source: tuple[Array, ...]  # the frame's planes, on the host or the device
    background: Planes  # the new background, with the layout of `source`
    foreground_colors: np.ndarray  # float32 (h, w, 4), any size: from `extrapolate_colors`
    background_colors: np.ndarray  # the same for the original background
    max_value: np.float32  # of a sample
    is_straight: bool  # write edge pixels' foreground color, unmixed with `background`


class Blender(ABC):
    """Processes the frames of one stream. The default methods work in host memory."""

    def upload_frame(self, frame: Frame) -> Frame:
        """Return a downsampled `frame` with its device arrays set, if there is a device."""
        return frame

    def download_alpha(self, alpha: Array) -> np.ndarray:
        """Return float32 `alpha`, 0 to 1, as uint8 in host memory."""
        return quantize_alpha(alpha)

    def mix_alpha(self, alpha: Array, previous: Array, weights: Array, max_change: float) -> Array:
        """Move `alpha` toward `previous` by `weights`, at most `max_change`. All float32 (h, w)."""
        return alpha + ((previous - alpha) * weights).clip(-max_change, max_change)

    def fit_coefficients(self, matte: Matte) -> GuidedFilterCoefficients:
        """Fit the guided filter in the memory that holds `matte.alpha`."""
        return fit_coefficients(matte)

    def upsample_alpha(self, matte: Matte) -> np.ndarray:
        """Return uint8 alpha at the frame's size, in host memory."""
        if matte.full_alpha is not None:
            return matte.full_alpha
        if matte.is_full_size:
            return self.download_alpha(matte.alpha)
        planes = matte.frame.device_planes or matte.frame.planes
        return self.refine_alpha(self.fit_coefficients(matte), planes)

    @abstractmethod
    def refine_alpha(self, coefficients: GuidedFilterCoefficients, planes: Planes) -> np.ndarray:
        """Apply upsampled `coefficients` to `planes`, repeating 4:2:0 chroma: uint8 (H, W)."""

    @abstractmethod
    def blend_planes(self, inputs: BlendInputs, alpha: np.ndarray) -> Planes:
        """Composite with uint8 (H, W) `alpha` into new host planes, laid out like the source."""

    @abstractmethod
    def refine_and_blend(
        self, coefficients: GuidedFilterCoefficients, inputs: BlendInputs
    ) -> tuple[Planes, np.ndarray]:
        """Fuse `refine_alpha` and `blend_planes`, so that the source is read once."""
