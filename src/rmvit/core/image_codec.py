"""Encodes and decodes 8-bit images through OpenCV.

Images are uint8 arrays: RGB of shape (height, width, 3), or grayscale of shape (height, width).
"""

from pathlib import Path

import cv2
import numpy as np

from rmvit.core.errors import InputError


def decode_image(data: bytes | np.ndarray, name: object, grayscale: bool = False) -> np.ndarray:
    """Decode the bytes of an image file, or raise an `InputError` that cites `name`."""
    flag = cv2.IMREAD_GRAYSCALE if grayscale else cv2.IMREAD_COLOR_RGB
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flag) if len(data) else None
    if image is None:
        raise InputError(f"{name} is corrupt, or not an image")
    return image


def encode_image(image: np.ndarray, extension: str, quality: int = 100) -> bytes:
    """Return the bytes of an image file.

    Args:
        image: RGB or grayscale uint8 array.
        extension: Selects the format; includes the dot, as in ".png".
        quality: 0 to 100; applies to ".jpg" and ".webp" only.
    """
    flag = {".jpg": cv2.IMWRITE_JPEG_QUALITY, ".webp": cv2.IMWRITE_WEBP_QUALITY}.get(extension)
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    return cv2.imencode(extension, bgr, [flag, quality] if flag else [])[1].tobytes()


def read_image(path: Path, grayscale: bool = False) -> np.ndarray:
    """Decode the image file at `path`, or raise `InputError` if it is unreadable or corrupt."""
    try:
        return decode_image(path.read_bytes(), path, grayscale)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
