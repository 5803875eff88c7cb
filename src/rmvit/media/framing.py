"""Validates the framing of containers whose FFmpeg demuxers skip damaged data silently.

A scanner yields the end offset of each unit (chunk, packet, block, tag or
page), which is past the end of a truncated file, and raises `FramingError` at an invalid header.
"""

import os
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO

MAX_TRAILER_BYTES = 256  # unparsed bytes allowed at the end of a file, such as an ID3 tag
VIDEO_CD_SECTOR_BYTES = 2324
TS_PACKET_SIZES = (188, 192, 204)
ASF_FILE_PROPERTIES_GUID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
MATROSKA_SEGMENT_ID, MATROSKA_CLUSTER_ID = bytes.fromhex("18538067"), bytes.fromhex("1f43b675")
APPENDED_FILE_PROBLEM = "has a second file appended, which FFmpeg does not read completely,"
MXF_KEY_PREFIX = bytes.fromhex("060e2b34")
PES_HEADER = re.compile(rb"\0\0\x01[\xc0-\xef]")  # of an MPEG audio or video stream
REVERSED_BITS = bytes(int(f"{value:08b}"[::-1], 2) for value in range(256))


class FramingError(Exception):
    """The header after the last yielded offset is invalid. An argument names the problem."""


def _read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _scan_avi(file: BinaryIO, file_size: int) -> Iterator[int]:
    offset = riff_end = 0
    while header := _read_at(file, offset, 8):
        name, size = header[:4], int.from_bytes(header[4:], "little")
        if name == b"RIFF":  # a file written to a pipe has a size of 0 or 2**32 - 1
            riff_end = offset + 8 + size if 0 < size < 2**32 - 1 else file_size
        elif offset >= riff_end:
            return
        elif not re.fullmatch(rb"[\w ]+", name):
            raise FramingError
        offset += 12 if name in (b"RIFF", b"LIST") else 8 + size
        yield offset
        offset += offset % 2
    yield riff_end


def _scan_asf(file: BinaryIO, file_size: int) -> Iterator[int]:
    header = _read_at(file, 0, min(file_size, int.from_bytes(_read_at(file, 16, 8), "little")))
    properties = header.partition(ASF_FILE_PROPERTIES_GUID)[2][:80].ljust(80, b"\0")
    packet_count, flags, packet_size = struct.unpack("<40xQ24xII", properties)
    start = len(header) + 50  # after the data object's header
    if flags & 1 and packet_size:  # a broadcast declares no packet count
        packet_count = (file_size - start) // packet_size - 1
    for offset in range(start, start + packet_count * packet_size, packet_size or 1):
        if not any(_read_at(file, offset, 5)):
            raise FramingError
        yield offset + packet_size


def _scan_flv(file: BinaryIO, file_size: int) -> Iterator[int]:
    offset = int.from_bytes(_read_at(file, 5, 4)) + 4
    while header := _read_at(file, offset, 4):
        if header[0] & 0x1F not in (8, 9, 15, 18):  # audio, video and script tags
            raise FramingError(APPENDED_FILE_PROBLEM if header.startswith(b"FLV") else "")
        offset += 15 + int.from_bytes(header[1:])
        yield offset


def _scan_gif(file: BinaryIO, file_size: int) -> Iterator[int]:
    def read_palette_size(flags_offset: int) -> int:
        flags = int.from_bytes(_read_at(file, flags_offset, 1))
        return 6 << (flags & 7) if flags & 0x80 else 0

    offset = 13 + read_palette_size(10)
    while (introducer := _read_at(file, offset, 1)) not in (b";", b""):
        if introducer not in b"!,":
            raise FramingError
        offset += 2 if introducer == b"!" else 11 + read_palette_size(offset + 9)
        while size := int.from_bytes(_read_at(file, offset, 1)):
            offset += 1 + size
        offset += 1
        yield offset


def _scan_matroska(file: BinaryIO, file_size: int) -> Iterator[int]:
    offset, parent_ends, has_declared_size = 0, list[int](), False
    while header := _read_at(file, offset, 12):
        header, parent_ends = header.ljust(12, b"\xff"), [e for e in parent_ends if e > offset]
        if has_declared_size and not parent_ends:  # after the segment
            if header[:4] == _read_at(file, 0, 4):
                raise FramingError(APPENDED_FILE_PROBLEM)
            return
        id_length = 9 - header[0].bit_length()  # both fields are variable-size integers
        if id_length > 4 or not header[id_length]:
            raise FramingError
        size_length = 9 - header[id_length].bit_length()
        unknown_size = 2 ** (7 * size_length) - 1  # in a live recording
        size = int.from_bytes(header[id_length : id_length + size_length]) & unknown_size
        offset += id_length + size_length
        if size != unknown_size:
            if parent_ends and offset + size > parent_ends[-1]:
                raise FramingError
            has_declared_size = has_declared_size or header[:4] == MATROSKA_SEGMENT_ID
            if header[:4] in (MATROSKA_SEGMENT_ID, MATROSKA_CLUSTER_ID):
                parent_ends.append(offset + size)
            else:
                offset += size
        yield offset
    yield max(parent_ends, default=offset)


def _scan_mpeg_ps(file: BinaryIO, file_size: int) -> Iterator[int]:
    offset = _read_at(file, 0, 1 << 16).find(b"\0\0\1\xba")
    if offset < 0 or _read_at(file, 0, 4) == b"RIFF":  # raw CD sectors interrupt the stream
        return
    while data := _read_at(file, offset, 64):
        if file_size % VIDEO_CD_SECTOR_BYTES == 0 and not any(data[:34]):  # an empty sector
            offset += 32
            continue
        if not (match := re.match(rb"\0\0+\x01([\xb9-\xff])", data)):
            raise FramingError
        fields = _read_at(file, offset + match.end(), 10).ljust(10, b"\0")
        if match[1] == b"\xba":  # an MPEG-2 or MPEG-1 pack header
            offset += 10 + (fields[9] & 7) if fields[0] >> 6 == 1 else 8
        elif match[1] != b"\xb9":
            offset += 2 + int.from_bytes(fields[:2])
        offset += match.end()
        yield offset


def _scan_mpeg_ts(file: BinaryIO, file_size: int) -> Iterator[int]:
    data = _read_at(file, 0, 1 << 16)  # a recording can start in the middle of a packet
    layouts = ((start, size) for start in range(len(data)) for size in TS_PACKET_SIZES)
    synchronized = ((i, size) for i, size in layouts if set(data[i : i + 8 * size : size]) == {71})
    offset, size = next(synchronized, (file_size, 188))
    counters: dict[int, int] = {}  # the last continuity counter of each audio and video PID
    while data := _read_at(file, offset, 64 * size):
        for start in range(0, len(data), size):
            packet = data[start : start + 188].ljust(188, b"\0")
            if packet[0] != 0x47:
                raise FramingError
            pid, counter = (packet[1] & 0x1F) << 8 | packet[2], packet[3] & 15
            if packet[1] & 0x40:  # starts a payload, where a concatenated recording can also start
                if PES_HEADER.match(packet, 5 + packet[4] if packet[3] & 0x20 else 4):
                    counters[pid] = counter
            elif pid in counters and packet[3] & 0x10:
                if (counter - counters[pid]) % 16 > 1:
                    raise FramingError
                counters[pid] = counter
            offset += size
            yield offset - 4 * (size == 192)  # M2TS has a 4-byte prefix before each sync byte


def _scan_mxf(file: BinaryIO, file_size: int) -> Iterator[int]:
    offset = max(0, _read_at(file, 0, 1 << 16).find(MXF_KEY_PREFIX))
    while header := _read_at(file, offset, 25):
        if not header.startswith(MXF_KEY_PREFIX):
            raise FramingError
        size = int.from_bytes(header[16:17])  # or, from 128, the byte count of the size
        offset += 17 + (
            size if size < 128 else size - 128 + int.from_bytes(header[17 : size - 111])
        )
        yield offset


def _scan_ogg(file: BinaryIO, file_size: int) -> Iterator[int]:
    offset = 0
    while header := _read_at(file, offset, 27):
        sizes = file.read(header[-1])
        page = header[:22] + bytes(4) + header[26:] + sizes + file.read(sum(sizes))
        offset += 27 + header[-1] + sum(sizes)
        # The demuxer drops a page with a wrong checksum, which is zlib's with the bits reversed.
        checksum = zlib.crc32(page.translate(REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
        is_valid = checksum.to_bytes(4).translate(REVERSED_BITS) == header[22:26]
        if not header.startswith(b"OggS") or (offset <= file_size and not is_valid):
            raise FramingError
        yield offset


SCANNERS: dict[str, Callable[[BinaryIO, int], Iterator[int]]] = {  # by FFmpeg's demuxer name
    "asf": _scan_asf,
    "avi": _scan_avi,
    "flv": _scan_flv,
    "gif": _scan_gif,
    "matroska,webm": _scan_matroska,
    "mpeg": _scan_mpeg_ps,
    "mpegts": _scan_mpeg_ts,
    "mxf": _scan_mxf,
    "ogg": _scan_ogg,
}


class FramingValidator:
    """Scans `file` incrementally, as the demuxer named `format_name` advances through it."""

    def __init__(self, file: BinaryIO, format_name: str) -> None:
        self._file_size, self._offset = file.seek(0, os.SEEK_END), 0
        scanner = SCANNERS.get(format_name)
        self._offsets = scanner(file, self._file_size) if scanner else iter(())

    def find_problem(self, position: int | None = None) -> str | None:
        """Return a problem, such as "is truncated", in the bytes before `position`, or None.

        A `position` of None is the end of the file. Scanning stops at the first problem.
        """
        try:
            while position is None or self._offset <= position:
                if self._offset > self._file_size:
                    return "is truncated"
                if (offset := next(self._offsets, None)) is None:
                    break
                self._offset = offset
        except FramingError as error:
            if self._file_size - self._offset > MAX_TRAILER_BYTES:
                return str(error) or "is damaged"
        return None
