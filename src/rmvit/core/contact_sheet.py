"""Writes contact sheets: rows of thumbnails in one image."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from rmvit.core.atomic_write import write_atomically
from rmvit.core.errors import OptionError

TILE_GAP = 4  # pixels


def get_sheet_format(path: Path) -> str:
    """Return Pillow's format name for `path`. Raise `OptionError` unless it is .png or .jpg."""
    if (image_format := {".png": "PNG", ".jpg": "JPEG"}.get(path.suffix.lower())) is None:
        raise OptionError(f"{path} must end in .png or .jpg")
    return image_format


def write_contact_sheet(
    path: Path, rows: Sequence[Sequence[np.ndarray]], titles: Sequence[str] = (), height: int = 180
) -> None:
    """Write a contact sheet atomically.

    Args:
        path: A .png or .jpg file.
        rows: uint8 images, RGB (H, W, 3) or grayscale (H, W).
        titles: One per row, drawn on its first image, or none.
        height: The height in pixels to which every image is scaled.
    """
    tiles = [[Image.fromarray(image) for image in row] for row in rows]
    tiles = [
        [t.resize((max(1, t.width * height // t.height), height)) for t in row] for row in tiles
    ]
    width = max(sum(tile.width + TILE_GAP for tile in row) for row in tiles)
    sheet = Image.new("RGB", (width, len(tiles) * (height + TILE_GAP)), "#404050")
    for row_index, row in enumerate(tiles):
        x, y = 0, row_index * (height + TILE_GAP)
        for tile in row:
            sheet.paste(tile, (x, y))
            x += tile.width + TILE_GAP
        if titles:
            draw = ImageDraw.Draw(sheet)
            draw.text(
                (TILE_GAP, y + TILE_GAP),
                titles[row_index],
                "white",
                stroke_width=2,
                stroke_fill="black",
            )
    sheet.save(buffer := io.BytesIO(), get_sheet_format(path), quality=90)
    write_atomically(path, buffer.getvalue())
