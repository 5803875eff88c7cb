"""Procedural hair strands with exact alpha."""

import cv2
import numpy as np

SUPERSAMPLING = 3  # strands are drawn at this multiple of the image size
MIN_OUTLINE_PIXEL_COUNT = 50
MIN_HEAD_WIDTH = 60  # pixels
ROOT_DEPTH = 4  # pixels inside the outline at which a strand starts
STRAND_POINT_COUNT = 14
STRAND_SEGMENTS = ((9, 14, 110), (5, 10, 190), (0, 6, 255))  # start, stop and opacity; tip first


def _find_head_outline(
    mask: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, int] | None:
    """Return the rows and columns of the head's outline, and its width; None if there is none."""
    rows, columns = np.nonzero(mask - cv2.erode(mask, np.ones((3, 3), np.uint8)))
    if len(rows) < MIN_OUTLINE_PIXEL_COUNT:
        return None
    # The head is the largest connected region in the top quarter of the person.
    top_quarter = mask[: rows.min() + np.ptp(rows) // 4 + 1]
    statistics = cv2.connectedComponentsWithStats(top_quarter)[2][1:]
    left, top, head_width = statistics[statistics[:, cv2.CC_STAT_AREA].argmax(), :3]
    is_on_head = (np.abs(columns - left - head_width / 2) < 0.65 * head_width) & (
        rows < top + rng.uniform(0.5, 1.3) * head_width
    )
    if not is_on_head.any() or not MIN_HEAD_WIDTH < head_width < 0.75 * mask.shape[1]:
        return None
    return rows[is_on_head], columns[is_on_head], int(head_width)


def _sample_strands(
    mask: np.ndarray,
    root_rows: np.ndarray,
    root_columns: np.ndarray,
    head_width: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a clump of strands per root, as (strand count, STRAND_POINT_COUNT, 2) x and y."""
    clump_count, clump_size = len(root_rows), int(rng.integers(2, 10))
    gradient_y, gradient_x = np.gradient(cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 5))
    normal = np.arctan2(-gradient_y[root_rows, root_columns], -gradient_x[root_rows, root_columns])
    downward = np.where(np.cos(normal) > 0, 1, -1)
    angle = normal + downward * rng.uniform(0.3, 1.5) + rng.normal(0, 0.45, clump_count)
    turns = rng.normal(0, rng.uniform(0.05, 0.5), (clump_count, 1, STRAND_POINT_COUNT))
    turns = turns + rng.normal(0, 0.1, (clump_count, clump_size, STRAND_POINT_COUNT))
    angles = angle[:, None, None] + (turns + 0.06 * downward[:, None, None]).cumsum(2)
    mean_length = head_width * rng.uniform(0.05, 0.18)
    lengths = mean_length * rng.lognormal(0, 0.45, (clump_count, clump_size, 1, 1))
    steps = np.stack([np.cos(angles), np.sin(angles)], -1) * lengths / STRAND_POINT_COUNT
    starts = np.stack(
        [root_columns - ROOT_DEPTH * np.cos(normal), root_rows - ROOT_DEPTH * np.sin(normal)], -1
    )
    jitter = rng.normal(0, 1.5, (clump_count, clump_size, 1, 2))
    return (starts[:, None, None] + jitter + steps.cumsum(2)).reshape(-1, STRAND_POINT_COUNT, 2)


def _rasterize_strands(strands: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return the strands' coverage, float32 (height, width) from 0 to 1."""
    canvas = np.zeros((height * SUPERSAMPLING, width * SUPERSAMPLING), np.uint8)
    points = (strands * SUPERSAMPLING).astype(np.int32)
    for start, stop, opacity in STRAND_SEGMENTS:
        cv2.polylines(canvas, list(np.ascontiguousarray(points[:, start:stop])), False, (opacity,))
    coverage = cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA)
    return coverage.astype(np.float32) / 255


def add_hair_strands(
    foreground: np.ndarray, alpha: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Add sub-pixel strands to the outline of a person's head.

    Args:
        foreground: uint8 (H, W, 3), straight colors.
        alpha: uint8 (H, W).
        rng: The source of all randomness.

    Returns:
        The new foreground and alpha, with the same shapes and dtype. The inputs themselves, if no
        head is found that is wider than `MIN_HEAD_WIDTH` and narrower than 3/4 of the image.
    """
    mask = (alpha > 128).astype(np.uint8)
    if (head := _find_head_outline(mask, rng)) is None:
        return foreground, alpha
    rows, columns, head_width = head
    roots = rng.integers(len(rows), size=rng.integers(20, 180))
    rows, columns = rows[roots], columns[roots]
    strands = _sample_strands(mask, rows, columns, head_width, rng)
    body_alpha = alpha.astype(np.float32) / 255
    hair_alpha = _rasterize_strands(strands, *alpha.shape) * (1 - body_alpha)
    total_alpha = body_alpha + hair_alpha

    # A strand has the color of the nearby body, or the roots' mean color where none is near.
    nearby_color = cv2.GaussianBlur(foreground * body_alpha[..., None], (0, 0), 9)
    nearby_weight = cv2.GaussianBlur(body_alpha, (0, 0), 9)[..., None]
    root_color = foreground[rows, columns].mean(0, dtype=np.float32)
    color = (nearby_color + 1e-3 * root_color) / (nearby_weight + 1e-3) * rng.uniform(0.8, 1.35)
    hair_fraction = (hair_alpha / (total_alpha + 1e-5))[..., None]
    mixed = np.clip(foreground + hair_fraction * (color - foreground), 0, 255)
    return (mixed + 0.5).astype(np.uint8), (total_alpha * 255 + 0.5).astype(np.uint8)
