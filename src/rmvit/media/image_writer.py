"""Sinks for still images and image sequences. Of the metadata, they copy only the resolution."""

import struct
import zlib
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from rmvit.core.atomic_write import rename_atomically, sync_file, wrap_write_errors
from rmvit.core.errors import OptionError, OutputError
from rmvit.core.frame import Frame
from rmvit.core.sequence_manifest import encode_manifest, get_manifest_path, hash_file
from rmvit.core.sequence_pattern import SequencePattern
from rmvit.media.sink import Sink, SinkConfig

MAX_SIDES = {"WEBP": 16383, "JPEG": 65500}  # pixels
MAX_ENCODER_THREADS = 8
PNG_HEADER_BYTE_COUNT = 33  # the signature and the IHDR chunk
METERS_PER_INCH = 0.0254


def _encode_png_resolution(dpi: tuple[float, float]) -> bytes:
    chunk = struct.pack(">4sIIB", b"pHYs", *(round(value / METERS_PER_INCH) for value in dpi), 1)
    return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))


def _save_image(frame: Frame, config: SinkConfig, path: Path) -> None:
    assert frame.alpha is not None
    is_png = config.format.name == "PNG"
    dpi = getattr(config.source, "dpi", None)  # an attribute of `ImageSource`
    image = frame.alpha if config.content == "matte" else frame.planes[0]
    if config.content == "cutout":
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGRA if is_png else cv2.COLOR_RGB2RGBA)
        cv2.insertChannel(frame.alpha, image, 3)
    elif config.content == "composite" and is_png:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    if is_png:  # Pillow tries every filter on every row, which takes 1.5 times as long
        _, data = cv2.imencode(".png", image, [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP])
        header, body = data.data[:PNG_HEADER_BYTE_COUNT], data.data[PNG_HEADER_BYTE_COUNT:]
        with wrap_write_errors(config.path), path.open("wb") as file:
            file.writelines([header, _encode_png_resolution(dpi) if dpi else b"", body])
        return
    quality = round(np.interp(config.quality, (0, 70, 100), (10, 92, 100)))
    is_lossless = config.content == "matte" or config.quality == 100
    options: dict[str, dict[str, object]] = {
        "WEBP": {"quality": 0 if is_lossless else quality, "lossless": is_lossless, "method": 1},
        "JPEG": {"quality": quality, "subsampling": 0},
    }
    if dpi:
        exif, tag = Image.Exif(), ExifTags.Base
        exif.update({tag.XResolution: dpi[0], tag.YResolution: dpi[1], tag.ResolutionUnit: 2})
        options["JPEG"]["dpi"], options["WEBP"]["exif"] = dpi, exif
    with wrap_write_errors(config.path, ValueError):
        Image.fromarray(image).save(path, config.format.name, **options[config.format.name])


class StillWriter(Sink):
    """Writes one image. A second frame raises `OptionError`."""

    def __init__(self, config: SinkConfig) -> None:
        if max(config.source.size) > (limit := MAX_SIDES.get(config.format.name, np.inf)):
            raise OutputError(f"{config.path} is limited to {limit} pixels per side; use .png")
        super().__init__(config)

    def write(self, frame: Frame) -> None:
        if self.temporary_path.exists():
            path = self.config.path
            raise OptionError(
                f"{path} is a single image, but {self.config.source.path} has multiple frames; "
                f"name a sequence, such as {path.stem}/%04d{path.suffix}"
            )
        _save_image(frame, self.config, self.temporary_path)


class SequenceWriter(Sink):
    """Encodes frames on a thread pool into a temporary directory, and records their digests."""

    def __init__(self, config: SinkConfig, pattern: SequencePattern) -> None:
        super().__init__(config)
        self._pattern, self._next_index = pattern, config.source.first_number
        with wrap_write_errors(config.path):
            self.temporary_path.mkdir()
        self._thread_count = min(config.threads, MAX_ENCODER_THREADS)
        self._executor = ThreadPoolExecutor(self._thread_count, "rmvit encoder")
        self._futures: deque[Future[None]] = deque()
        self._digests: dict[str, str] = {}
        self._manifest_name = get_manifest_path(pattern).name

    def _save_frame(self, frame: Frame, path: Path) -> None:
        _save_image(frame, self.config, path)
        with wrap_write_errors(self.config.path):
            sync_file(path)
            self._digests[path.name] = hash_file(path)

    def write(self, frame: Frame) -> None:
        path = self.temporary_path / self._pattern.format_filename(self._next_index)
        self._futures.append(self._executor.submit(self._save_frame, frame, path))
        self._next_index += 1
        if len(self._futures) >= self._thread_count:
            self._futures.popleft().result()

    def finish(self) -> None:
        while self._futures:
            self._futures.popleft().result()
        manifest_path = self.temporary_path / self._manifest_name
        with wrap_write_errors(self.config.path):
            manifest_path.write_bytes(encode_manifest(self._digests))
            sync_file(manifest_path)

    def publish(self) -> None:
        """Replace any existing sequence, and roll back on failure.

        Every file that matches the pattern is deleted, so `OutputPath.check_no_unknown_frames`
        must have passed.
        """
        directory, backup_directory = self._pattern.directory, self.temporary_path / "backup"
        with wrap_write_errors(self.config.path):
            backup_directory.mkdir()
            names = [self._manifest_name, *self._digests]
            old_frames = self._pattern.find_existing_frames().values()
            old_paths = [*old_frames, *directory.glob(self._manifest_name)]
            rename_atomically(
                [(path, backup_directory / path.name) for path in old_paths]
                + [(self.temporary_path / name, directory / name) for name in names]
            )

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
        super().close()
