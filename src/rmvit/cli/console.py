"""Messages and progress bars on standard error, and tables on standard output."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

LOG_INTERVAL_SECONDS = 30  # between progress lines when standard error is not a terminal


def escape_control_characters(message: object) -> str:
    """Return `message` as one line, with non-printable characters backslash-escaped."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(message))


def print_message(message: object) -> None:
    """Print one escaped line to standard error."""
    print(escape_control_characters(message), file=sys.stderr, flush=True)


def print_error(error: object) -> None:
    """Print one escaped line to standard error, prefixed with the program name."""
    print_message(f"rmvit: {error}")


class _ConsoleHandler(logging.Handler):
    """Looks up `sys.stderr` per record, because a progress bar redirects it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            print_message(self.format(record))
        except Exception:
            self.handleError(record)


def configure_logging(verbose: bool = False) -> None:
    """Print rmvit's log records as plain lines, from level INFO, or from DEBUG if `verbose`."""
    logger = logging.getLogger("rmvit")
    logger.handlers, logger.propagate = [_ConsoleHandler()], False
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)


@contextmanager
def show_progress_bar() -> Iterator[Callable[[str, int, int | None, str], None]]:
    """Yield `update(title, completed, total, detail)`. The bar adds the remaining time."""
    from rich import progress as rich
    from rich.console import Console

    console = Console(stderr=True)
    bar = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TextColumn("{task.fields[detail]}", markup=False),
        rich.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
    task, last_log_time = bar.add_task("", total=None, visible=False, detail=""), time.monotonic()

    def update_bar(title: str, completed: int, total: int | None, detail: str) -> None:
        nonlocal last_log_time
        if completed < bar.tasks[0].completed or not bar.tasks[0].visible:
            bar.reset(task, completed=completed, visible=True)
        bar.update(
            task,
            description=escape_control_characters(title),
            completed=completed,
            total=total,
            detail=detail,
        )
        if bar.disable and time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
            last_log_time, remaining_seconds = time.monotonic(), bar.tasks[0].time_remaining
            suffix = f", {remaining_seconds:.0f} s left" if remaining_seconds else ""
            print_message(f"{title} {completed}/{total or '?'} {detail}{suffix}")

    with bar:
        yield update_bar


@contextmanager
def show_status_line() -> Iterator[Callable[[object], None]]:
    """Yield `update(status)`, which displays one line, for work of unbounded duration."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console, last_log_time = Console(stderr=True), time.monotonic()

    def update_status(status: object) -> None:
        nonlocal last_log_time
        if console.is_terminal:
            live_display.update(Text(str(status)), refresh=True)
        elif time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            print_message(status)

    with Live(console=console, auto_refresh=False, transient=True) as live_display:
        yield update_status


@contextmanager
def show_item_progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yield `update(completed, total)` for a progress bar labeled `title`."""
    with show_progress_bar() as update_bar:
        yield lambda completed, total: update_bar(title, completed, total, "")


def print_table(*sections: Mapping[str, Mapping[str, float]]) -> None:
    """Print `sections`, each {row name: {column: value}}, separated by blank lines."""
    columns = list(next(iter(sections[0].values())))
    lines = [["", *columns]]
    for section in filter(None, sections):
        for name, row in section.items():
            cells = (f"{row[c]}" if isinstance(row[c], int) else f"{row[c]:.2f}" for c in columns)
            lines.append([escape_control_characters(name), *cells])
        lines.append([""] * len(lines[0]))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *texts in lines[:-1]:
        numbers = (cell.rjust(width) for cell, width in zip(texts, widths[1:], strict=True))
        print("  ".join([name.ljust(widths[0]), *numbers]).rstrip())
