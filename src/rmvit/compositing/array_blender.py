"""A vectorized `Blender`, for NumPy or any library with NumPy's indexing.

It copies opaque and transparent pixels, then gathers the edge pixels and computes only those.
"""

import functools
from collections.abc import Iterator
from types import ModuleType

import numpy as np

from rmvit.compositing.blender import Blender, BlendInputs, SamplingGrid, compute_sampling_grid
from rmvit.compositing.guided_filter import GuidedFilterCoefficients
from rmvit.core.frame import Array, Planes
from rmvit.core.geometry import Size

CHUNK_PIXEL_COUNT = 2**20  # edge pixels processed at once, which bounds memory


def _lerp(start: Array, end: Array, weight: Array) -> Array:
    return start + (end - start) * weight


def _sample_bilinear(image: Array, grid: SamplingGrid, y: Array, x: Array) -> Array:
    """Sample (channels, h, w) `image` at the output pixels (`y`, `x`): (channels, pixels)."""
    rows = _lerp(image[:, grid.top], image[:, grid.bottom], grid.y_weights[:, None])
    flat, start = rows.reshape(len(image), -1), y * image.shape[2]
    return _lerp(flat[:, start + grid.left[x]], flat[:, start + grid.right[x]], grid.x_weights[x])


class ArrayBlender(Blender):
    """Runs in NumPy. A subclass for a device sets `xp`, and overrides the two transfer methods."""

    xp: ModuleType = np  # the array namespace

    def __init__(self) -> None:
        self._get_grid = functools.lru_cache(8)(self._upload_grid)
        self._cached_background: tuple[Planes, list[Array]] = ((), [])

    def _upload(self, *arrays: Array) -> list[Array]:
        return list(arrays)

    def _download(self, *arrays: Array) -> list[np.ndarray]:
        return list(arrays)

    def refine_alpha(self, coefficients: GuidedFilterCoefficients, planes: Planes) -> np.ndarray:
        return self._download(self._refine_alpha(coefficients, self._upload(*planes)))[0]

    def blend_planes(self, inputs: BlendInputs, alpha: np.ndarray) -> Planes:
        *source, alpha = self._upload(*inputs.source, alpha)
        return tuple(self._download(*self._blend_planes(inputs, source, alpha)))

    def refine_and_blend(
        self, coefficients: GuidedFilterCoefficients, inputs: BlendInputs
    ) -> tuple[Planes, np.ndarray]:
        source = self._upload(*inputs.source)
        alpha = self._refine_alpha(coefficients, source)
        *planes, alpha = self._download(*self._blend_planes(inputs, source, alpha), alpha)
        return tuple(planes), alpha

    def _cast(self, array: Array, dtype: object = None) -> Array:
        return self.xp.asarray(array, dtype=dtype or self.xp.float32)

    def _upload_grid(self, output_size: Size, input_size: Size) -> SamplingGrid:
        grid = compute_sampling_grid(output_size, input_size)
        return SamplingGrid(*self._upload(*(a.astype(int) if a.dtype == "u4" else a for a in grid)))

    def _iterate_coordinates(self, mask: Array) -> Iterator[tuple[Array, Array]]:
        (indices,) = self.xp.where(mask.reshape(-1))
        for start in range(0, len(indices), CHUNK_PIXEL_COUNT):
            chunk = indices[start : start + CHUNK_PIXEL_COUNT]
            yield chunk // mask.shape[1], chunk % mask.shape[1]

    def _refine_alpha(self, coefficients: GuidedFilterCoefficients, planes: list[Array]) -> Array:
        values, constant_alpha = self._upload(*coefficients)
        grid = self._get_grid(Size.from_array(planes[0]), Size.from_array(constant_alpha))
        columns = constant_alpha[:, grid.left] | constant_alpha[:, grid.right]
        output = columns[grid.top] | columns[grid.bottom]
        for y, x in self._iterate_coordinates(output < 0):
            *slopes, alpha = _sample_bilinear(values, grid, y, x)
            channels: list[Array] = []
            for plane in planes:
                shift = int(plane.shape[:2] != output.shape)
                channels.extend(self._cast(plane[y >> shift, x >> shift]).T)
            for slope, channel in zip(slopes, channels, strict=True):
                alpha = alpha + slope * channel
            output[y, x] = self._cast(alpha.clip(0, 1) * 255 + 0.5, output.dtype)
        return self._cast(output, self.xp.uint8)

    def _subsample_alpha(self, alpha: Array) -> Array:
        """Average 2x2 blocks, giving alpha at the size of 4:2:0 chroma."""
        alpha = self._cast(alpha, self.xp.int16)
        for _ in range(2):
            alpha = self.xp.concatenate([alpha, alpha[-1:]]) if len(alpha) % 2 else alpha
            alpha = (alpha[::2] + alpha[1::2]).T
        return (alpha + 2) >> 2

    def _blend_planes(self, inputs: BlendInputs, source: list[Array], alpha: Array) -> list[Array]:
        if inputs.background is not self._cached_background[0]:  # upload a static one only once
            self._cached_background = inputs.background, self._upload(*inputs.background)
        colors = self._upload(
            inputs.foreground_colors.transpose(2, 0, 1), inputs.background_colors.transpose(2, 0, 1)
        )
        outputs = []
        for index, plane in enumerate(source):
            background = self._cached_background[1][index]
            alpha = alpha if plane.shape[:2] == alpha.shape else self._subsample_alpha(alpha)
            output = self.xp.where(alpha[..., None] > 0, plane, background)
            grid = self._get_grid(Size.from_array(plane), Size.from_array(inputs.foreground_colors))
            for y, x in self._iterate_coordinates((alpha > 0) & (alpha < 255)):
                local_foreground, local_background = (
                    _sample_bilinear(c[index : index + plane.shape[2]], grid, y, x) for c in colors
                )
                opacity = self._cast(alpha[y, x]) * (1 / 255)
                predicted = _lerp(local_background, local_foreground, opacity)
                color = local_foreground + opacity * (self._cast(plane[y, x]).T - predicted)
                color = color.clip(0, float(inputs.max_value))
                if not inputs.is_straight:
                    color = _lerp(self._cast(background[y, x]).T, color, opacity)
                output[y, x] = self._cast(color + 0.5, output.dtype).T
            outputs.append(output)
        return outputs
