"""The interfaces that every inference back end implements."""

from typing import Protocol

import numpy as np

from rmvit.compositing.blender import Blender
from rmvit.core.frame import Array
from rmvit.core.geometry import Size
from rmvit.weights.architecture import Architecture


class InferenceStream(Protocol):
    """Runs the network on frames of one size, starting from a zero recurrent state."""

    def step(self, rgb: np.ndarray) -> Array | None:
        """Predict alpha for uint8 (h, w, 3) `rgb`, and advance the state.

        Returns:
            A new float32 (h, w) array on the back end's device; None if the state is not finite.
        """

    def resize_state(self, size: Size) -> "InferenceStream":
        """Return a new stream for frames of `size`, with this stream's state interpolated."""

    def compile_static_shape(self) -> None:
        """Compile for this stream's size, which makes later steps faster. Preserves the state."""


class Backend(Protocol):
    """A loaded network, shared by any number of streams and threads."""

    device: str  # "cpu", "cuda" or "mps"
    display_name: str
    architecture: Architecture

    def create_stream(self, size: Size) -> InferenceStream: ...

    def create_blender(self, defer_numba: bool = False) -> Blender:
        """Return a blender for this back end's arrays. See `DeferredNumbaBlender` for the flag."""
