"""Completes a JPEG that has every pixel but no end marker, as some phones write panoramas."""

import io
import re

from PIL import Image

START_OF_SCAN, END_MARKER = 0xDA, b"\xff\xd9"
COEFFICIENT_COUNT = 64  # per block and component
MARKER = re.compile(rb"\xff[^\0\xff\xd0-\xd7]")  # excludes stuffing, fill and restart markers


def _remove_trailer(data: bytes, component_count: int) -> bytes:
    """Cut `data` at the first marker after the scan that completes every coefficient."""
    position, remaining_count = 2, COEFFICIENT_COUNT * component_count
    while match := MARKER.search(data, position):
        if remaining_count <= 0:
            return data[: match.start()]
        position = match.end() + int.from_bytes(data[match.end() : match.end() + 2])
        header = data[match.end() + 2 : position]
        if match[0][1] == START_OF_SCAN and len(header) >= 6 and position <= len(data):
            scan_component_count, *_, first, last, bit_positions = header
            if bit_positions % 16 == 0:  # the scan includes the lowest bit
                remaining_count -= scan_component_count * (last - first + 1)
    if remaining_count > 0:
        raise OSError("image file is truncated or corrupt")
    return data


def _pad_scan(data: bytes, filler: bytes) -> bytes:
    """Append `filler` to the last scan, and again after each of the eight restart markers."""
    restarts = (bytes([0xFF, 0xD0 + index]) + filler for index in range(8))
    return b"".join([data, filler, *restarts, END_MARKER])


def open_unterminated_jpeg(data: bytes, component_count: int) -> Image.Image:
    """Decode `data`, or raise `OSError` if any pixel depends on bytes beyond its last scan."""
    data = _remove_trailer(data, component_count)
    first, second = (
        Image.open(io.BytesIO(_pad_scan(data, filler)), formats=["JPEG"])
        for filler in (bytes(256), bytes(range(254, 0, -1)))
    )
    if first.tobytes() != second.tobytes():
        raise OSError("image file is truncated or corrupt")
    return first
