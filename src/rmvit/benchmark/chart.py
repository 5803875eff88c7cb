"""Renders a benchmark report as an SVG bar chart."""

from collections.abc import Iterator
from typing import Any
from xml.sax.saxutils import escape

from rmvit.benchmark.runner import BASELINE_NAME, Table

CHART_WIDTH, LABEL_WIDTH, MAX_BAR_WIDTH, ROW_HEIGHT = 680, 120, 480, 26  # pixels
RMVIT_COLOR, BASELINE_COLOR = "#2a78c8", "#9aa0a8"
STAGE_COLORS = ("#e0a030", "#b8642c", RMVIT_COLOR, "#3fa070", "#8860b8")


def _draw_text(x: float, line_index: int, text: str, weight: str = "normal") -> str:
    y = line_index * ROW_HEIGHT + 13
    return f'<text x="{x:.0f}" y="{y}" font-weight="{weight}">{escape(text)}</text>'


def _draw_bar(x: float, line_index: int, length: float, color: str) -> str:
    y = line_index * ROW_HEIGHT
    return f'<rect x="{x:.1f}" y="{y}" width="{length:.1f}" height="18" fill="{color}"/>'


def _draw_panel(line_index: int, title: str, rows: dict[str, dict[str, float]]) -> Iterator[str]:
    """Yield a title and one stacked bar per row. Each row maps segment colors to values."""
    yield _draw_text(12, line_index, title, "bold")
    scale = MAX_BAR_WIDTH / max(sum(row.values()) for row in rows.values())
    for row_index, (name, row) in enumerate(rows.items(), line_index + 1):
        yield _draw_text(12, row_index, name)
        x = float(LABEL_WIDTH)
        for color, length in row.items():
            yield _draw_bar(x, row_index, length * scale, color)
            x += length * scale
        yield _draw_text(x + 6, row_index, f"{sum(row.values()):.0f}")


def _get_fps_segments(rows: Table) -> dict[str, dict[str, float]]:
    return {
        name: {BASELINE_COLOR if name == BASELINE_NAME else RMVIT_COLOR: row["FPS"]}
        for name, row in rows.items()
    }


def draw_chart(report: dict[str, Any]) -> bytes:
    """Return a UTF-8 SVG document for a `report` from `run_benchmark`."""
    stages = {
        name: dict(zip(STAGE_COLORS, row.values(), strict=True))
        for name, row in report["stages"].items()
    }
    panels = {
        "Frames in memory, FPS": _get_fps_segments(report["results"]),
        "H.264 file to file with start-up, FPS": _get_fps_segments(report["files"]),
        "A frame's stages on one thread, ms": stages,
    }
    heading = "{size}, k = {k:g}, {threads} threads, {device}".format(**report)
    elements, line_index = [_draw_text(12, 0, heading)], 1
    for title, rows in panels.items():
        elements += _draw_panel(line_index, title, rows)
        line_index += len(rows) + 1
    for index, stage in enumerate(report["stages"]["rmvit"]):  # the legend
        x, color = LABEL_WIDTH + 100 * index, STAGE_COLORS[index]
        elements += [_draw_bar(x, line_index, 18, color), _draw_text(x + 23, line_index, stage)]
    height = (line_index + 1) * ROW_HEIGHT + 16
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{CHART_WIDTH}" height="{height}">',
            '<rect width="100%" height="100%" fill="white"/>',
            '<g transform="translate(0 12)" font-family="sans-serif" font-size="13">',
            *elements,
            "</g></svg>\n",
        ]
    ).encode()
