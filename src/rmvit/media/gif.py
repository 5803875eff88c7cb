"""Adapts video to GIF's limits: 256 colors per frame and 50 frames per second."""

import av
import numpy as np
from PIL import Image, ImageChops

MIN_FRAME_SECONDS = 0.02  # browsers display a shorter frame for 0.1 s
MAX_ERROR_GROWTH = 1.2  # computing a palette is slow: reuse it until its error grows by this factor


class GifQuantizer:
    """Converts RGB frames to palette frames, with a delay of one frame."""

    def __init__(self) -> None:
        self._pending: av.VideoFrame | None = None
        self._palette: Image.Image | None = None
        self._max_errors = np.zeros(2)

    def push_frame(self, frame: av.VideoFrame | None) -> list[av.VideoFrame]:
        """Buffer `frame`, or flush if it is None, and return zero or one "pal8" frames.

        A frame that starts less than `MIN_FRAME_SECONDS` after the buffered frame is dropped, and
        its duration is added to that frame's.
        """
        pending = self._pending
        if (
            pending
            and frame
            and _round_time(frame) - _round_time(pending) < MIN_FRAME_SECONDS - 1e-6
        ):
            pending.duration += frame.duration
            return []
        self._pending = frame
        return [self._quantize_frame(pending)] if pending else []

    def _update_palette(self, sample: Image.Image) -> Image.Image:
        if self._palette is None or any(_measure_errors(sample, self._palette) > self._max_errors):
            self._palette = sample.quantize(256, Image.Quantize.MAXCOVERAGE, 1)
            self._max_errors = MAX_ERROR_GROWTH * _measure_errors(sample, self._palette)
        return self._palette

    def _quantize_frame(self, frame: av.VideoFrame) -> av.VideoFrame:
        image = frame.to_image()
        sample = image.reduce(1 + max(image.size) // 256)
        image = image.quantize(palette=self._update_palette(sample))
        palette = np.full((256, 4), 255, np.uint8)  # ARGB
        colors = np.reshape(image.getpalette() or [], (-1, 3))
        palette[: len(colors), 1:] = colors
        result = av.VideoFrame.from_ndarray((np.asarray(image), palette), "pal8")
        result.pts, result.duration, result.time_base = frame.pts, frame.duration, frame.time_base
        return result


def _round_time(frame: av.VideoFrame) -> float:
    """Return the timestamp in seconds, at GIF's resolution of 0.01 s."""
    assert frame.time is not None
    return round(frame.time, 2)


def _measure_errors(sample: Image.Image, palette: Image.Image) -> np.ndarray:
    """Return the mean quantization error and its 99.9th percentile, which detects small objects."""
    quantized = sample.quantize(palette=palette, dither=Image.Dither.NONE).convert("RGB")
    errors = np.asarray(ImageChops.difference(sample, quantized)).sum(2)
    return np.array([errors.mean(), np.percentile(errors, 99.9)])
