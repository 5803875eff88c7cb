"""Decodes image files to upright sRGB through Pillow."""

import functools
import io
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageFilter, ImageOps

from rmvit.core.errors import InputError
from rmvit.core.file_types import FFMPEG_IMAGE_EXTENSIONS, get_extension
from rmvit.core.frame import HLG, LINEAR, PQ, Frame
from rmvit.core.geometry import Size
from rmvit.media.array_decoders import decode_float_tiff, decode_with_ffmpeg, quantize_samples
from rmvit.media.color_mapping import GAMUT_MATRICES, LUT_SIZE, ColorMapping
from rmvit.media.jpeg_repair import open_unterminated_jpeg

MAX_PIXEL_COUNT = 250_000_000
PILLOW_FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF"]
# The H.273 primaries and transfer function, which Pillow does not report for these formats.
COLOR_TAG_PATTERNS = {"PNG": rb"(?s)\0\0\0\x04cICP(.)(.)", "AVIF": rb"(?s)colrnclx\0(.)\0(.)"}
HEADER_BYTE_COUNT = 2**16

# Guards the warning filters and Pillow's pixel limit. Reentrant, because garbage collection can
# close an abandoned reader while the lock is held.
_GLOBAL_STATE_LOCK = threading.RLock()
_saved_limits: list[int | None] = []  # a stack with one entry per open image

pillow_heif.register_heif_opener()


@contextmanager
def _raise_pillow_limit() -> Iterator[None]:
    """Raise Pillow's process-wide pixel limit to `MAX_PIXEL_COUNT` while any image is open.

    Pillow has no per-call limit, and also checks it during decoding. Blocks can exit in any order:
    the last one pops the application's own value.
    """
    with _GLOBAL_STATE_LOCK:
        _saved_limits.append(limit := Image.MAX_IMAGE_PIXELS)
        Image.MAX_IMAGE_PIXELS = None if limit is None else max(limit, MAX_PIXEL_COUNT)
    try:
        yield
    finally:
        with _GLOBAL_STATE_LOCK:
            Image.MAX_IMAGE_PIXELS = _saved_limits.pop()


def _open_file(path: Path) -> Image.Image:
    """Open `path`, and store any H.273 color tags in `info["nclx_profile"]`, as for HEIF."""
    if get_extension(path) in FFMPEG_IMAGE_EXTENSIONS:
        return decode_with_ffmpeg(path, MAX_PIXEL_COUNT)
    with _GLOBAL_STATE_LOCK, warnings.catch_warnings(action="ignore"):  # size and EXIF warnings
        try:
            image = Image.open(path, formats=PILLOW_FORMATS)
        except Image.UnidentifiedImageError:
            return decode_float_tiff(path, MAX_PIXEL_COUNT)
    if pattern := COLOR_TAG_PATTERNS.get(image.format or ""):
        with path.open("rb") as file:
            if match := re.search(pattern, file.read(HEADER_BYTE_COUNT)):
                keys = "color_primaries", "transfer_characteristics"
                image.info["nclx_profile"] = dict(zip(keys, map(ord, match.groups()), strict=True))
    return image


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open `path` without decoding its pixels, unless Pillow lacks its format.

    Raises:
        InputError: If the image exceeds `MAX_PIXEL_COUNT`, or if Pillow fails to open it or to
            decode it inside the `with` block.
    """
    size_error = InputError(f"{path} has more than {MAX_PIXEL_COUNT // 10**6} megapixels")
    try:
        with _raise_pillow_limit(), _open_file(path) as image:
            if image.width * image.height > MAX_PIXEL_COUNT:
                raise size_error
            yield image
    except Image.DecompressionBombError:
        raise size_error from None
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{path} is damaged, or not an image") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"cannot read {path}: {reason}") from error


def _is_transposed(image: Image.Image) -> bool:
    return image.getexif().get(ExifTags.Base.Orientation) in range(5, 9)


def get_display_size(image: Image.Image) -> Size:
    """Return the size after the EXIF orientation is applied."""
    # Pillow orients a TIFF itself, and already reports the resulting size.
    if image.format != "TIFF" and _is_transposed(image):
        return Size(image.width, image.height)
    return Size(image.height, image.width)


def get_dpi(image: Image.Image) -> tuple[float, float] | None:
    """Return the upright image's horizontal and vertical pixels per inch, if the file has them."""
    exif, tag = image.getexif(), ExifTags.Base
    # Pillow substitutes a default for a TIFF, or a JPEG's JFIF segment, that has no resolution.
    is_stored = image.format in ("PNG", "BMP") or image.info.get("jfif_unit") in (1, 2)
    values, scale = image.info.get("dpi") if is_stored else None, 1.0
    if not values:
        values = exif.get(tag.XResolution, 0), exif.get(tag.YResolution, 0)
        scale = {2: 1, 3: 2.54}.get(exif.get(tag.ResolutionUnit, 2), 0)  # inches or centimeters
    with suppress(TypeError, ValueError):  # malformed
        x, y = (float(value) * scale for value in values)
        if 1 < x < 2**16 - 1 and 1 < y < 2**16 - 1:  # the range of JFIF's fields
            return (y, x) if _is_transposed(image) else (x, y)
    return None


@functools.lru_cache(2)
def _build_lut_filter(primaries: int, transfer: int) -> ImageFilter.Color3DLUT:
    table = ColorMapping(primaries, transfer, is_srgb_output=True).build_lut()
    return ImageFilter.Color3DLUT(LUT_SIZE, table.astype(np.float32))


def decode_frame(image: Image.Image) -> Frame:
    """Return an upright 8-bit sRGB frame, with alpha unless it is opaque. Modifies `image`."""
    ImageOps.exif_transpose(image, in_place=True)
    profile, alpha = image.info.get("icc_profile"), None
    tags = image.info.get("nclx_profile") or {}
    primaries, transfer = tags.get("color_primaries"), tags.get("transfer_characteristics")
    if image.has_transparency_data:
        alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    if image.mode.startswith(("I", "F")):  # `convert` would clip these modes instead of scaling
        samples = np.asarray(image)
        image = quantize_samples(samples if image.mode == "F" else (samples / 65535).clip(0, 1))
    if image.mode not in ("RGB", "L", "CMYK", "LAB"):
        image = image.convert("L" if image.mode in ("1", "LA") else "RGBA")
    if transfer in (PQ, HLG) or (
        not profile and (primaries in GAMUT_MATRICES or transfer == LINEAR)
    ):
        image = image.convert("RGB").filter(_build_lut_filter(primaries, transfer))
    elif profile:
        # Image viewers also ignore a profile that is corrupt or for another color space.
        with suppress(ImageCms.PyCMSError):
            embedded, srgb = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, embedded, srgb, outputMode="RGB") or image
    rgb = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    return Frame((rgb,), alpha=None if alpha is None or alpha.min() == 255 else alpha)


def read_still(path: Path) -> Frame:
    """Decode the first image in `path` with `decode_frame`."""
    with open_image(path) as image:
        try:
            return decode_frame(image)
        except OSError:
            if image.format not in ("JPEG", "MPO"):
                raise
        return decode_frame(open_unterminated_jpeg(path.read_bytes(), len(image.getbands())))
