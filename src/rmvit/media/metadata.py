"""The metadata that is copied to an output. Locations, device names and thumbnails are not."""

import re
from fractions import Fraction
from typing import Any

from av.container import InputContainer

from rmvit.media.video_reader import VideoReader

COPIED_TAGS = ("title", "artist", "copyright", "creation_time")
LOCATION_PATTERN = re.compile(
    r"""
    (?<![a-z])(?:gps|gnss|rtk|home)\W{0,4}(?:[nsew]\W{0,3})?\d+\.\d+\W{0,3}[nsew]?\W{0,3}[,;\s]
        \W{0,3}(?:[nsew]\W{0,3})?\d+\.\d  # GPS (2.29, 48.85, 19)
    | (?<![a-z])(?:gps)?(?:lat|latitude|lon|lng|longt?itude)[^a-z\d]{0,5}[nsew]?\W?\d+[.,]\d{2}
    | G[PNLA](?:RMC|GGA|GLL),  # NMEA sentences
    | \d\.\d{4,}\W{0,3}[nsew]?[\s,;/+-]{1,4}(?:[nsew]\W{0,3})?\d{1,3}\.\d{4}  # decimal degrees
    | \d\.\d+\s?°?\s?[ns]\W{1,3}\d+\.\d+\s?°?\s?[ew]\b  # 48.85 N, 2.29 E
    | \d\s?°\s?\d+(?:\.\d+)?\s?['\u2032\u2019]  # degrees and minutes
    """,
    re.IGNORECASE | re.VERBOSE,
)


def contains_location(cue: bytes) -> bool:
    """Return whether a text subtitle packet has coordinates, as drones and dashcams record."""
    text = cue.replace(b"\0", b"").decode(errors="replace")
    # ASS drawings and override tags have pixel coordinates.
    text = re.sub(r"\{[^{}]*\\p[1-9][^{}]*\}[^{]*|\{\\[^{}]*\}", "", text)
    return LOCATION_PATTERN.search(text) is not None


def get_tags(container: InputContainer) -> dict[str, str]:
    """Return the container's `COPIED_TAGS`, with lowercase keys."""
    return {k.lower(): v for k, v in container.metadata.items() if k.lower() in COPIED_TAGS}


def get_chapters(container: InputContainer, source: VideoReader) -> list[Any]:
    """Return the chapters clipped to `source.time_range`, in milliseconds of output time."""
    time_base, chapters = Fraction(1, 1000), []
    for chapter in container.chapters():
        start, end = (chapter[k] * (chapter["time_base"] or time_base) for k in ("start", "end"))
        if source.time_range.end is not None:
            end = min(end, source.start_time + source.time_range.end)
        start_ms, end_ms = (max(0, round((t - source.origin) / time_base)) for t in (start, end))
        if end_ms > start_ms or (start_ms and chapter["start"] == chapter["end"]):
            chapters.append({**chapter, "start": start_ms, "end": end_ms, "time_base": time_base})
    return chapters


def get_timecode(container: InputContainer, source: VideoReader) -> str | None:
    """Return the SMPTE timecode of the output's first frame, or None if the source has none."""
    tags = [container.metadata, *(stream.metadata for stream in container.streams)]
    timecode = next((v for table in tags for k, v in table.items() if k.lower() == "timecode"), "")
    if not timecode:
        return None
    rate = source.nominal_frame_rate
    skipped_seconds = source.origin - source.start_time if source.time_range.start else 0
    return advance_timecode(timecode, round(skipped_seconds * rate), rate)


def advance_timecode(timecode: str, frame_count: int, frame_rate: Fraction) -> str | None:
    """Add `frame_count` frames to an SMPTE `timecode`. Return None if it is malformed.

    A semicolon or a period before the frame field marks drop-frame timecode.
    """
    if not (match := re.fullmatch(r"(\d+):(\d+):(\d+)([:;.])(\d+)", timecode)):
        return None
    hours, minutes, seconds, frame = (int(match[group]) for group in (1, 2, 3, 5))
    fps = max(1, round(frame_rate))
    dropped = fps // 15 if match[4] != ":" else 0  # frame numbers skipped in 9 of every 10 minutes
    minutes += 60 * hours
    index = (60 * minutes + seconds) * fps + frame - dropped * (minutes - minutes // 10)
    index += frame_count
    ten_minute_count, remainder = divmod(index, 600 * fps - 9 * dropped)
    index += dropped * (9 * ten_minute_count + max(0, remainder - dropped) // (60 * fps - dropped))
    seconds, frame = divmod(index, fps)
    hours, minutes = seconds // 3600 % 24, seconds // 60 % 60
    return f"{hours:02}:{minutes:02}:{seconds % 60:02}{match[4]}{frame:02}"
