"""Clips and their image, alpha and foreground tracks. A still image is a clip of one frame."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol, Self

import cv2
import numpy as np

from rmvit.core.errors import InputError
from rmvit.core.image_codec import read_image

CODEC_NOISE_LEVELS = 5  # video matte values within this distance of 0 or 255 are set to 0 or 255
CHUNK_FRAME_COUNT = 16  # frames read at a time, to bound memory use

type FrameLoader = Callable[[], np.ndarray]


class Track(Protocol):
    """A sequence of frames with random access."""

    def __len__(self) -> int: ...

    def read(self, indices: Sequence[int]) -> list[np.ndarray]:
        """Return the frames at `indices`, which must be strictly increasing.

        Frames are uint8: RGB of shape (height, width, 3), or a matte of shape (height, width).
        """


@dataclass(frozen=True)
class Clip:
    """Tracks of equal length."""

    name: str  # unique within its dataset, and independent of the dataset's location
    image: Track
    alpha: Track | None = None  # None for a background
    foreground: Track | None = None  # ground-truth foreground colors, if the dataset has them


@dataclass(frozen=True)
class ImageTrack:
    """A track with one loader per frame. Loaders run concurrently on a thread pool."""

    loaders: Sequence[FrameLoader]

    @classmethod
    def from_files(cls, paths: Sequence[Path], grayscale: bool = False) -> Self:
        """Create a track that decodes each of `paths` on demand."""
        return cls([partial(read_image, path, grayscale) for path in paths])

    def __len__(self) -> int:
        return len(self.loaders)

    def read(self, indices: Sequence[int]) -> list[np.ndarray]:
        if len(indices) == 1:
            return [self.loaders[indices[0]]()]
        with ThreadPoolExecutor() as executor:
            return list(executor.map(lambda index: self.loaders[index](), indices))


@dataclass(frozen=True)
class VideoTrack:
    """A video file, decoded with OpenCV because training must not require PyAV."""

    path: Path
    grayscale: bool = False

    @cached_property
    def _frame_count(self) -> int:
        if (frame_count := int(self._open_capture().get(cv2.CAP_PROP_FRAME_COUNT))) < 1:
            raise InputError(f"{self.path} is corrupt, or not a video")
        return frame_count

    def __len__(self) -> int:
        return self._frame_count

    def _open_capture(self) -> cv2.VideoCapture:
        return cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)

    def read(self, indices: Sequence[int]) -> list[np.ndarray]:
        capture, frames = self._open_capture(), []
        if indices[0]:
            capture.set(cv2.CAP_PROP_POS_FRAMES, indices[0])
        for index in range(indices[0], indices[-1] + 1):
            if not capture.grab():
                raise InputError(f"{self.path} is corrupt at frame {index}")
            if index in indices:
                frames.append(self._convert_frame(capture.retrieve()[1]))
        return frames

    def _convert_frame(self, bgr: np.ndarray) -> np.ndarray:
        if not self.grayscale:
            return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
        matte = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
        matte[matte <= CODEC_NOISE_LEVELS] = 0
        matte[matte >= 255 - CODEC_NOISE_LEVELS] = 255
        return matte
