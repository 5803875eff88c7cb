"""A `Blender` in compiled loops: the fastest on a CPU, once Numba has loaded.

Most alpha values are 0 or 255, so the loops copy those runs and compute only edge pixels. Loops
that must be vectorized run over a whole slice from 0, which avoids Numba's negative-index checks.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache

from rmvit.compositing.blender import Blender, BlendInputs, SamplingGrid, compute_sampling_grid
from rmvit.compositing.guided_filter import GuidedFilterCoefficients
from rmvit.core.frame import Planes
from rmvit.core.geometry import Size

TILE_HEIGHT = 32  # rows whose alpha is computed and used while it is in cache; even, for 4:2:0
BLOCK_WIDTH = 32  # pixels compared at once when scanning a run
# Python floats would promote the arithmetic to float64.
ZERO, HALF, ONE, MAX_ALPHA, ALPHA_STEP = map(np.float32, (0, 0.5, 1, 255, 1 / 255))


class _OptionalCache(FunctionCache):
    """Numba's disk cache, except that a failed write, as on a full disk, is not an error."""

    def save_overload(self, sig: object, data: object) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            with suppress(OSError):
                self.flush()  # the index, which is written first, may name an outdated file


def _compile_kernel(function: Callable[..., Any]) -> Any:
    kernel: Any = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no cache directory is writable, as in a read-only container
        kernel._cache = _OptionalCache(function)  # `cache=True` sets the same attribute
    return kernel


@_compile_kernel
def _copy_samples(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@_compile_kernel
def _lerp(start: float, end: float, weight: float) -> float:
    return start + (end - start) * weight


@_compile_kernel
def _bilerp(a: float, b: float, c: float, d: float, x_weight: float, y_weight: float) -> float:
    """Interpolate between the top corners `a`, `b` and the bottom corners `c`, `d`."""
    return _lerp(_lerp(a, c, y_weight), _lerp(b, d, y_weight), x_weight)


@_compile_kernel
def _refine_rows(
    coefficients: GuidedFilterCoefficients, grid: SamplingGrid, planes: Planes,
    alpha: np.ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    """Write `alpha[start:stop]`."""
    values, constant_alpha = coefficients
    # The frame's three channels are interleaved in one plane, or have a plane each.
    first_plane, second_plane, third_plane = planes[0], planes[len(planes) // 2], planes[-1]
    channel_step = first_plane.shape[2] // 3
    shift = np.uint32(third_plane.shape[:2] != alpha.shape)
    tops, bottoms, y_weights, lefts, rights, x_weights = grid
    width = alpha.shape[1]
    template, edge_columns = np.empty(width, np.uint8), np.empty(width, np.uint32)
    edge_count = 0
    for y in range(start, stop):
        top, bottom, y_weight = tops[y], bottoms[y], y_weights[y]
        if y == start or top != tops[y - 1]:  # rows between two input rows share a template
            edge_count, merged_row = 0, constant_alpha[top] | constant_alpha[bottom]
            for x in range(width):
                level = merged_row[lefts[x]] | merged_row[rights[x]]
                template[x], edge_columns[edge_count] = level, x
                edge_count += level < 0
        row = alpha[y]
        _copy_samples(template, row)
        for edge_index in range(edge_count):
            x = edge_columns[edge_index]
            left, right, x_weight = lefts[x], rights[x], x_weights[x]
            chroma_y, chroma_x = np.uint32(y >> shift), np.uint32(x >> shift)
            channels = (
                np.float32(first_plane[y, x, 0]),
                np.float32(second_plane[chroma_y, chroma_x, channel_step]),
                np.float32(third_plane[chroma_y, chroma_x, 2 * channel_step]),
                ONE,
            )
            value = ZERO
            for c in (3, 0, 1, 2):
                value += channels[c] * _bilerp(
                    values[c, top, left], values[c, top, right],
                    values[c, bottom, left], values[c, bottom, right], x_weight, y_weight,
                )  # fmt: skip
            row[x] = int(min(max(value, ZERO), ONE) * MAX_ALPHA + HALF)


@_compile_kernel
def _find_run_end(row: np.ndarray, start: int) -> int:
    """Return the index after the run of equal values that begins at `start`."""
    value, end = row[start], start
    while end + BLOCK_WIDTH <= len(row):
        block, difference = row[end : end + BLOCK_WIDTH], np.uint8(0)
        for i in range(BLOCK_WIDTH):
            difference = np.uint8(difference | (block[i] ^ value))
        if difference:
            break
        end += BLOCK_WIDTH
    while end < len(row) and row[end] == value:
        end += 1
    return end


@_compile_kernel
def _subsample_row(alpha: np.ndarray, y: int, row: np.ndarray) -> None:
    """Write row `y` of `alpha` at the size of 4:2:0 chroma into `row`."""
    upper, lower = alpha[2 * y], alpha[min(2 * y + 1, len(alpha) - 1)]
    for x in range(len(upper) // 2):
        row[x] = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + 2) >> 2
    if len(upper) % 2:
        row[-1] = (upper[-1] + lower[-1] + 1) >> 1


@_compile_kernel
def _blend_rows(
    inputs: BlendInputs, grids: tuple[SamplingGrid, ...], outputs: Planes,
    alpha: np.ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    """Write the rows of `outputs` that correspond to `alpha[start:stop]`."""
    fg, bg = inputs.foreground_colors, inputs.background_colors
    for plane_index in range(len(outputs)):
        height, width, channel_count = outputs[plane_index].shape
        source = inputs.source[plane_index].reshape(height, -1)
        background = inputs.background[plane_index].reshape(height, -1)
        output = outputs[plane_index].reshape(height, -1)
        shift = int(height != alpha.shape[0] or width != alpha.shape[1])
        tops, bottoms, y_weights, lefts, rights, x_weights = grids[plane_index]
        subsampled_row = np.empty(width, np.uint8)
        for y in range(start >> shift, (stop + shift) >> shift):
            if shift:
                _subsample_row(alpha, y, subsampled_row)
            row = subsampled_row if shift else alpha[y]
            top, bottom, y_weight = tops[y], bottoms[y], y_weights[y]
            x = 0
            while x < width:
                if row[x] == 0 or row[x] == 255:
                    end = _find_run_end(row, x)
                    span = slice(x * channel_count, end * channel_count)
                    if row[x]:
                        _copy_samples(source[y, span], output[y, span])
                    else:
                        _copy_samples(background[y, span], output[y, span])
                    x = end
                    continue
                opacity = np.float32(row[x]) * ALPHA_STEP
                left, right, x_weight = lefts[x], rights[x], x_weights[x]
                for channel in range(channel_count):
                    c, offset = plane_index + channel, x * channel_count + channel
                    local_foreground = _bilerp(
                        fg[top, left, c], fg[top, right, c],
                        fg[bottom, left, c], fg[bottom, right, c], x_weight, y_weight,
                    )  # fmt: skip
                    local_background = _bilerp(
                        bg[top, left, c], bg[top, right, c],
                        bg[bottom, left, c], bg[bottom, right, c], x_weight, y_weight,
                    )  # fmt: skip
                    predicted = _lerp(local_background, local_foreground, opacity)
                    color = local_foreground + opacity * (np.float32(source[y, offset]) - predicted)
                    color = min(max(color, ZERO), inputs.max_value)
                    if not inputs.is_straight:
                        color = _lerp(np.float32(background[y, offset]), color, opacity)
                    output[y, offset] = int(color + HALF)
                x += 1


@_compile_kernel
def _refine_and_blend_tiles(
    coefficients: GuidedFilterCoefficients, alpha_grid: SamplingGrid, inputs: BlendInputs,
    color_grids: tuple[SamplingGrid, ...], outputs: Planes, alpha: np.ndarray,
) -> None:  # fmt: skip
    for start in range(0, len(alpha), TILE_HEIGHT):
        stop = min(start + TILE_HEIGHT, len(alpha))
        _refine_rows(coefficients, alpha_grid, inputs.source, alpha, start, stop)
        _blend_rows(inputs, color_grids, outputs, alpha, start, stop)


def _as_read_only(planes: Planes) -> Planes:
    """Return contiguous, read-only views: Numba recompiles for each new array layout."""
    views = tuple(np.ascontiguousarray(plane).view() for plane in planes)
    for view in views:
        view.flags.writeable = False
    return views


def _get_grid(output: np.ndarray, image: np.ndarray) -> SamplingGrid:
    return compute_sampling_grid(Size.from_array(output), Size.from_array(image))


def _prepare_blend(inputs: BlendInputs) -> tuple[BlendInputs, tuple[SamplingGrid, ...], Planes]:
    """Return the first three arguments of `_blend_rows`, with the outputs uninitialized."""
    source, background = _as_read_only(inputs.source), _as_read_only(inputs.background)
    grids = tuple(_get_grid(plane, inputs.foreground_colors) for plane in source)
    outputs = tuple(map(np.empty_like, source))
    return inputs._replace(source=source, background=background), grids, outputs


class NumbaBlender(Blender):
    def refine_alpha(self, coefficients: GuidedFilterCoefficients, planes: Planes) -> np.ndarray:
        alpha = np.empty(planes[0].shape[:2], np.uint8)
        grid = _get_grid(alpha, coefficients.constant_alpha)
        _refine_rows(coefficients, grid, _as_read_only(planes), alpha, 0, len(alpha))
        return alpha

    def blend_planes(self, inputs: BlendInputs, alpha: np.ndarray) -> Planes:
        inputs, grids, outputs = _prepare_blend(inputs)
        _blend_rows(inputs, grids, outputs, alpha, 0, len(alpha))
        return outputs

    def refine_and_blend(
        self, coefficients: GuidedFilterCoefficients, inputs: BlendInputs
    ) -> tuple[Planes, np.ndarray]:
        inputs, color_grids, outputs = _prepare_blend(inputs)
        alpha = np.empty(outputs[0].shape[:2], np.uint8)
        alpha_grid = _get_grid(alpha, coefficients.constant_alpha)
        _refine_and_blend_tiles(coefficients, alpha_grid, inputs, color_grids, outputs, alpha)
        return outputs, alpha
