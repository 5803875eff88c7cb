"""Augmentations of a person's source image, applied before it is warped.

`rgba` is uint8 (T, 4, H, W), and is never modified. `box` is the bounding box of its people in
pixels, [[left, top], [right, bottom]].
"""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from rmvit.core.frame import BT601, ColorFormat
from rmvit.training.synthesis.shapes import Superellipse, rasterize_shapes
from rmvit.training.synthesis.upload import upload_values

SKIN_CHROMA_RANGES = ((100, 124), (138, 168))  # typical 8-bit Cb and Cr


def _compute_skin_margin(rgba: Tensor) -> Tensor:
    """Return each pixel's margin within `SKIN_CHROMA_RANGES`, (T, H, W); negative outside them."""
    to_chroma = upload_values(ColorFormat(BT601).from_rgb_matrix[1:], rgba)
    chroma = F.conv2d(rgba[:, :3].float(), to_chroma[:, :3, None, None], to_chroma[:, 3])
    low, high = upload_values(np.transpose(SKIN_CHROMA_RANGES), rgba)[..., None, None]
    return torch.minimum(chroma - low, high - chroma).amin(1)


def _find_body_rows(rng: Generator, alpha: Tensor) -> Tensor:
    """Return an (H,) mask of the rows from the shoulders (the first run wider than a head) down."""
    is_opaque = alpha > 127
    opaque_counts = is_opaque.cumsum(1)
    longest_runs = (opaque_counts - (opaque_counts * ~is_opaque).cummax(1).values).amax(1)
    return (longest_runs > rng.uniform(0.55, 0.7) * longest_runs.max()).cummax(0).values


def add_gap(rng: Generator, rgba: Tensor, box: np.ndarray) -> Tensor:
    """Return a copy with a transparent region in the person, which exposes the background."""
    (left, top), (right, bottom), rgba = *box.astype(int), rgba.clone()
    alpha = rgba[:, 3, top:bottom, left:right]
    alpha.copy_(alpha * (1 - rasterize_shapes([Superellipse.sample_gap(rng)], alpha)[0, 0]))
    return rgba


def extract_garment(rng: Generator, rgba: Tensor, box: np.ndarray) -> Tensor:
    """Crop an upright person's clothes from frame 0, (1, 4, h, w), without head or skin."""
    (left, top), (right, bottom) = box.astype(int)
    bottom = min(bottom, top + int((right - left) * rng.uniform(1.4, 2.3)))
    garment = rgba[:1, :, top:bottom, left:right].clone()
    body_rows = _find_body_rows(rng, garment[0, 3])
    skin_density = F.avg_pool2d((_compute_skin_margin(garment) > 0).float(), 9, 1, 4)
    garment[:, 3] = garment[:, 3] * body_rows[:, None] * (3.5 - 6 * skin_density).clamp(0, 1)
    return garment


def simulate_rear_view(rng: Generator, rgba: Tensor, box: np.ndarray) -> Tensor:
    """Return a copy in which the hair of an upright person's crown is stretched over the face."""
    (left, top), (right, bottom), rgba = *box.astype(int), rgba.clone()
    person = rgba[:, :, top:bottom, left:right]
    height, width = person.shape[2:]
    rows, columns = (torch.arange(side, device=rgba.device) for side in (height, width))
    head = person[:, 3] / 255 * ~_find_body_rows(rng, person[0, 3])[:, None]
    head_height = head[0].amax(1).sum().clamp(min=1)
    crown = head[0] * (rows < head_height / 4)[:, None]
    center_x = (crown * columns).sum() / crown.sum().clamp(min=1)
    x = (center_x + (columns - center_x) * rng.uniform(0.3, 0.6)) * 2 / width - 1
    y = (0.08 * head_height + rows * rng.uniform(0.12, 0.25)) * 2 / height - 1
    grid = torch.stack(torch.meshgrid(x, y, indexing="xy"), 2).expand(len(rgba), -1, -1, -1)
    colors = person[:, :3].float()
    hair = F.grid_sample(colors, grid, "bilinear", "border", False) * rng.uniform(0.25, 0.9)
    # Fade out toward the silhouette; otherwise the edit would leak the alpha label.
    interior_weight = (F.avg_pool2d(head, 5, 1, 2) * 2.5 - 1.5).clamp(min=0)
    center_weight = (3 - 4 * (columns - center_x).abs() / head_height).clamp(0, 1)
    hair_weight = interior_weight * center_weight * rng.uniform(0.8, 1)
    person[:, :3] = colors.lerp_(hair, hair_weight[:, None])
    return rgba


def darken_skin(rng: Generator, rgba: Tensor) -> Tensor:
    """Return a copy with skin tones darkened, in the background too, to avoid label leakage."""
    skin_weight = (_compute_skin_margin(rgba) / 8 + 0.75).clamp(0, 1)
    skin_weight = F.avg_pool2d(skin_weight, 3, 1, 1, count_include_pad=False)
    gain = rng.uniform(0.35, 0.75) ** np.array([0.9, 1.05, 1.1, 0])  # red is attenuated least
    return (rgba * (1 + skin_weight[:, None] * upload_values(gain - 1, rgba)[:, None, None])).byte()
