"""A page's files, settings and conversion. The server owns them, so they outlive a WebSocket."""

import asyncio
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath

from rmvit.conversion.api import convert
from rmvit.conversion.results import Progress
from rmvit.core.errors import Cancelled, InputError
from rmvit.core.options import CompositingOptions, MattingOptions
from rmvit.media import formats
from rmvit.studio.file_store import FileStore, StoredFile
from rmvit.studio.protocol import DEFAULT_SETTINGS, SettingsRequest, describe_upload

PROGRESS_INTERVAL_SECONDS = 0.1
IDLE_TIMEOUT_SECONDS = 24 * 3600  # without a page or a conversion, until a workspace is deleted


@dataclass(frozen=True)
class Job:
    """The parameters of one conversion."""

    input: StoredFile
    compositing: CompositingOptions
    extension: str


class Workspace:
    """`key` is the secret that authorizes a page to connect, upload and download."""

    def __init__(self, directory: Path, matting: MattingOptions) -> None:
        self.key, self.store = secrets.token_urlsafe(16), FileStore(directory)
        self.settings = DEFAULT_SETTINGS  # the latest from any page
        self.preview_seconds = 0.0  # likewise
        self.change_events: set[asyncio.Event] = set()  # one for each connected page
        self._matting, self._cancel_event = matting, threading.Event()
        self._task: asyncio.Task[None] | None = None
        self._progress: dict[str, object] = {}
        self._completed_job: Job | None = None
        self._error, self._upload_count, self._change_time = "", 0, time.monotonic()

    def notify_pages(self) -> None:
        """Make each connected page receive `get_state`, and restart the idle timeout."""
        self._change_time = time.monotonic()
        for event in self.change_events:
            event.set()

    def is_expired(self) -> bool:
        is_active = self.change_events or self._task or self._upload_count
        return not is_active and time.monotonic() - self._change_time > IDLE_TIMEOUT_SECONDS

    def get_state(self, settings: SettingsRequest) -> dict[str, object]:
        """Return the fields of the "state" message for a page that has `settings`."""
        files, job = self.store.files, self._completed_job
        state: dict[str, object] = {
            role: describe_upload(file) for role, file in files.items() if role != "result"
        }
        if job and "result" in files:
            compositing = settings.to_options(files.get("background"))
            state["result"] = {
                "name": files["result"].display_name,
                "format": job.extension,
                "is_stale": job != Job(files["input"], compositing, job.extension),
            }
        return state | {
            "progress": self._progress if self._task else None,
            "is_uploading": self._upload_count > 0,
            "error": self._error,
        }

    @contextmanager
    def track_upload(self, upload: StoredFile) -> Iterator[None]:
        """Reject conversions during the block, then delete `upload` unless it was registered."""
        self._upload_count, self._error = self._upload_count + 1, ""
        self.notify_pages()
        try:
            with self.store.retain_files(upload):
                yield
        finally:
            self._upload_count -= 1
            self.notify_pages()

    def set_input(self, upload: StoredFile) -> None:
        """Replace the input, or queue `upload` until the running conversion ends."""
        if self._task:
            self.store.set_file("queued", upload)
        else:
            self.store.set_file("input", upload)
            self.preview_seconds = 0.0

    def remove_files(self) -> None:
        """Cancel any conversion, and delete the uploads and the result."""
        self.cancel_conversion()
        self.store.remove_files(*self.store.files)
        self._error = ""
        self.notify_pages()

    def start_conversion(self, settings: SettingsRequest, extension: str) -> None:
        """Convert the input in a background task, unless one is running. Raises `RmvitError`."""
        formats.get_format(extension, repr(extension))
        if self._task:
            return
        if self._upload_count:
            raise InputError("cannot convert while an upload is in progress")
        background = self.store.get_file("background") if settings.background == "file" else None
        job = Job(self.store.get_file("input"), settings.to_options(background), extension)
        stem = PurePosixPath(job.input.display_name).stem
        result, stack = self.store.allocate_file(f"{stem}-cut.{extension}"), ExitStack()
        stack.enter_context(self.store.retain_files(job.input, background, result))
        self._cancel_event.clear()
        self._progress, self._error = {}, ""
        self._task = asyncio.create_task(self._run_job(job, result, stack))
        self.notify_pages()

    def cancel_conversion(self) -> None:
        self._cancel_event.set()

    async def _run_job(self, job: Job, result: StoredFile, retained_files: ExitStack) -> None:
        loop, report_time = asyncio.get_running_loop(), 0.0
        total = len(job.input.timeline.timestamps)

        def report_progress(progress: Progress) -> None:
            nonlocal report_time
            if time.monotonic() - report_time > PROGRESS_INTERVAL_SECONDS:
                report_time = time.monotonic()
                self._progress = {"frames": progress.frames, "total": total, "fps": progress.fps}
                loop.call_soon_threadsafe(self.notify_pages)

        try:
            await asyncio.to_thread(
                convert,
                job.input.path,
                result.path,
                progress=report_progress,
                cancel=self._cancel_event,
                **asdict(self._matting),
                **asdict(job.compositing),
            )
            if not self._cancel_event.is_set():
                self.store.set_file("result", result)
                self._completed_job = job
        except Cancelled:
            pass
        except Exception as error:
            self._error = self.store.format_error(error)
        finally:
            self.cancel_conversion()  # stops the thread if shutdown has cancelled this task
            retained_files.close()
            self._task = None
            if queued_file := self.store.files.get("queued"):
                self.set_input(queued_file)
                self.store.remove_files("queued")
            self.notify_pages()
