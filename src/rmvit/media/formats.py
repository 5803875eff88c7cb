"""The output formats, keyed by file extension."""

from dataclasses import dataclass, replace
from pathlib import Path

from rmvit.core.errors import OptionError
from rmvit.core.file_types import get_extension
from rmvit.core.frame import BT709, RGB, ColorFormat


@dataclass(frozen=True)
class OutputFormat:
    """The capabilities of a container or image format.

    `audio_codecs` and `subtitle_codecs` are glob patterns of the codecs that are copied without
    re-encoding. The first entry also names the encoder for all other codecs, and
    `multichannel_encoder` replaces it for audio with more than 8 channels.
    """

    name: str  # FFmpeg's muxer, or Pillow's format
    codec: str | None = None  # FFmpeg's video encoder; None for image formats
    has_alpha: bool = False
    audio_codecs: tuple[str, ...] = ()
    subtitle_codecs: tuple[str, ...] = ()
    has_timecode: bool = False
    multichannel_encoder: str = "libopus"

    def select_color_format(self, source: ColorFormat) -> ColorFormat:
        """Return the color format closest to `source` that this format can encode."""
        if self.codec in (None, "gif"):
            return RGB
        if source.is_rgb:
            source = replace(source, matrix=BT709, transfer=BT709)
        if self.codec == "prores_aw":
            return replace(source, bit_depth=10, is_subsampled=False)
        if source.is_hdr:
            source = ColorFormat(BT709, BT709, BT709)
        return replace(source, bit_depth=8, is_subsampled=True)


OUTPUT_FORMATS = {
    "mp4": OutputFormat(
        "mp4",
        "libx264",
        audio_codecs=("aac", "mp3", "ac3", "eac3", "alac", "flac", "opus"),
        subtitle_codecs=("mov_text",),
        has_timecode=True,
    ),
    "mkv": OutputFormat(
        "matroska",
        "libx264",
        audio_codecs=(
            *("flac", "aac", "mp[23]", "ac3", "eac3", "alac", "opus", "vorbis", "dts", "truehd"),
            *("pcm_[sf][1-6][0-9]le", "pcm_u8"),
        ),
        subtitle_codecs=("ass", "subrip", "webvtt", "dv[db]_subtitle", "hdmv_pgs_subtitle"),
        has_timecode=True,
        multichannel_encoder="pcm_s24le",
    ),
    "mov": OutputFormat(
        "mov",
        "prores_aw",
        has_alpha=True,
        audio_codecs=("pcm_s24le", "aac", "mp3", "ac3", "eac3", "alac", "pcm_[sf][1-6][0-9][lb]e"),
        subtitle_codecs=("mov_text",),
        has_timecode=True,
        multichannel_encoder="pcm_s24le",
    ),
    "webm": OutputFormat(
        "webm",
        "libvpx-vp9",
        has_alpha=True,
        audio_codecs=("libopus", "opus", "vorbis"),
        subtitle_codecs=("webvtt",),
    ),
    "gif": OutputFormat("gif", "gif"),
    "png": OutputFormat("PNG", has_alpha=True),
    "webp": OutputFormat("WEBP", has_alpha=True),
    "jpg": OutputFormat("JPEG"),
    "jpeg": OutputFormat("JPEG"),
}


def get_format(extension: str, description: object) -> OutputFormat:
    """Look up `extension` (lowercase, no dot), or raise an `OptionError` citing `description`."""
    if extension not in OUTPUT_FORMATS:
        supported = ", .".join(OUTPUT_FORMATS)
        raise OptionError(f"cannot infer the output format from {description}: use .{supported}")
    return OUTPUT_FORMATS[extension]


def get_format_for_path(path: Path) -> OutputFormat:
    """Return the format that the extension of `path` selects, or raise `OptionError`."""
    return get_format(get_extension(path), path)
