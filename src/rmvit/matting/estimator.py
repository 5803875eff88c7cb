"""The interface of every matte estimator."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rmvit.compositing.blender import Blender
from rmvit.compositing.matte import Matte
from rmvit.core.errors import OptionError
from rmvit.core.frame import Frame
from rmvit.core.geometry import get_default_downsample, scale_size
from rmvit.core.resize import downsample_frame


@dataclass(frozen=True)
class Prompt:
    """Selects the subject in one frame."""

    frame_index: int
    mask: np.ndarray  # uint8 at the frame's size, 255 on the subject


class MatteEstimator(ABC):
    """Converts a stream of frames to mattes. A non-causal subclass overrides `estimate_mattes`."""

    device_name: str  # for display
    is_on_cuda: bool
    downsample: float | None  # None selects the default for the frame; may change at any time
    blender: Blender  # accepts this estimator's mattes

    def preprocess_frame(self, frame: Frame) -> Frame:
        """Return `frame` with `downsampled` set, and uploaded if the estimator uses a GPU.

        Optional and thread-safe: calling it ahead moves this work off the inference thread.
        """
        size = scale_size(frame.size, self.downsample or get_default_downsample(frame.size))
        return self.blender.upload_frame(replace(frame, downsampled=downsample_frame(frame, size)))

    def estimate_mattes(
        self, frames: Iterable[Frame], prompts: Sequence[Prompt] = ()
    ) -> Iterator[Matte]:
        """Lazily yield one matte per frame, in order. This default never reads ahead.

        Raises:
            OptionError: If there are `prompts` and the estimator does not support them.
        """
        if prompts:
            raise OptionError(f"{type(self).__name__} supports no prompts, got {len(prompts)}")
        return (self.estimate_matte(frame) for frame in frames)

    @abstractmethod
    def estimate_matte(self, frame: Frame) -> Matte:
        """Return the matte of the stream's next `frame`, using only it and earlier frames."""
