"""One connected page: dispatches its WebSocket requests, and sends it its workspace's state."""

import asyncio
from contextlib import AsyncExitStack, ExitStack, suppress

import msgspec
from starlette.websockets import WebSocket

from rmvit.core.options import MattingOptions
from rmvit.media.formats import get_format
from rmvit.studio import protocol
from rmvit.studio.file_store import MAX_UPLOAD_BYTES, StoredFile
from rmvit.studio.overlay import OverlayBroadcaster
from rmvit.studio.preview import PreviewRenderer
from rmvit.studio.workspace import Workspace

MAX_PENDING_MESSAGES = 8  # a page has at most two camera frames and one preview pending
# These do not wait for a slow preview. All other messages are handled in order.
IMMEDIATE_REQUESTS = (protocol.SettingsRequest, protocol.ConvertRequest, protocol.CancelRequest)


class StudioSession:
    """Lasts as long as its WebSocket. A duplicated tab has the same workspace, but its own form."""

    def __init__(
        self,
        websocket: WebSocket,
        workspace: Workspace,
        matting: MattingOptions,
        overlay: OverlayBroadcaster,
    ) -> None:
        self._websocket, self._workspace, self._overlay = websocket, workspace, overlay
        self._settings, self._renderer = workspace.settings, PreviewRenderer(matting)
        self._renderer_inputs: tuple[protocol.SettingsRequest, StoredFile | None] | None = None
        self._renderer_stack = ExitStack()  # releases the renderer's background file
        self._renderer_lock = asyncio.Lock()
        self._message_semaphore = asyncio.Semaphore(MAX_PENDING_MESSAGES)

    async def serve_page(self) -> None:
        """Send "hello", then handle messages until the page disconnects."""
        workspace, change_event = self._workspace, asyncio.Event()
        workspace.change_events.add(change_event)
        with ExitStack() as stack:
            stack.callback(workspace.notify_pages)
            stack.callback(workspace.change_events.remove, change_event)
            stack.callback(self._overlay.release, self)
            stack.enter_context(self._renderer_stack)
            await self._send_json(
                "hello",
                key=workspace.key,
                limit=MAX_UPLOAD_BYTES,
                settings=msgspec.structs.asdict(self._settings),
                seconds=workspace.preview_seconds,
                state=workspace.get_state(self._settings),
            )
            stack.callback(asyncio.create_task(self._send_states(change_event)).cancel)
            async with asyncio.TaskGroup() as group:
                while (message := await self._websocket.receive())["type"] == "websocket.receive":
                    await self._message_semaphore.acquire()
                    text, jpeg = message.get("text"), message.get("bytes") or b""
                    group.create_task(self._handle_message(text, jpeg))

    async def _send_json(self, message_type: str, **fields: object) -> None:
        with suppress(*protocol.DISCONNECT_ERRORS):
            await self._websocket.send_json({"type": message_type, **fields})

    async def _send_preview(self, preview: bytes) -> None:
        with suppress(*protocol.DISCONNECT_ERRORS):
            await self._websocket.send_bytes(preview)

    async def _send_states(self, change_event: asyncio.Event) -> None:
        """Send the whole state after each change. A slow page skips intermediate states."""
        while await change_event.wait():
            change_event.clear()
            await self._send_json("state", **self._workspace.get_state(self._settings))

    async def _handle_message(self, text: str | None, jpeg: bytes) -> None:
        store, request_type = self._workspace.store, "camera" if text is None else ""
        async with AsyncExitStack() as stack:
            stack.callback(self._message_semaphore.release)
            try:
                request: protocol.Request | bytes = jpeg
                if text is not None:
                    request_type = protocol.decode_json(text, protocol.RequestHeader).type
                    request = protocol.decode_json(text, protocol.Request)
                if not isinstance(request, IMMEDIATE_REQUESTS):
                    await stack.enter_async_context(self._renderer_lock)
                stack.enter_context(store.retain_files(store.files.get("input")))
                await self._handle_request(request)
            except Exception as error:
                message = store.format_error(error)
                if text is None:  # the background's decoder may have failed
                    self._reset_renderer()
                await self._send_json("error", request=request_type, message=message)

    def _reset_renderer(self) -> None:
        self._renderer_stack.close()
        self._renderer_inputs = None

    def _update_renderer(self) -> StoredFile | None:
        """Apply the settings. Return their background file, which is retained until replaced."""
        settings, store = self._settings, self._workspace.store
        background = store.files.get("background") if settings.background == "file" else None
        if self._renderer_inputs != (settings, background):
            self._reset_renderer()
            self._renderer_stack.enter_context(store.retain_files(background))
            self._renderer_stack.callback(self._renderer.close_compositors)
            self._renderer.set_options(settings.to_options(background), settings.view == "matte")
            self._renderer_inputs = settings, background
        return background

    async def _handle_camera_frame(self, jpeg: bytes) -> None:
        self._update_renderer()
        preview, cutout = await asyncio.to_thread(
            self._renderer.render_camera_frame, jpeg, self._overlay.acquire(self)
        )
        if cutout:
            self._overlay.broadcast_preview(cutout)
        await self._send_preview(preview)

    async def _handle_request(self, request: protocol.Request | bytes) -> None:
        workspace = self._workspace
        match request:
            case bytes():
                await self._handle_camera_frame(request)
            case protocol.SettingsRequest():
                request.to_options(None)  # validates the ranges
                self._settings = workspace.settings = request
                workspace.notify_pages()
            case protocol.PreviewRequest(seconds, extension):
                file, background = workspace.store.get_file("input"), self._update_renderer()
                workspace.preview_seconds = seconds
                preview = await asyncio.to_thread(
                    self._renderer.render_file_frame,
                    file.timeline,
                    seconds,
                    background.timeline if background else None,
                    get_format(extension, repr(extension)),
                )
                await self._send_preview(preview)
            case protocol.ConvertRequest(extension):
                workspace.start_conversion(self._settings, extension)
            case protocol.CancelRequest():
                workspace.cancel_conversion()
            case protocol.RemoveRequest():
                self._reset_renderer()
                workspace.remove_files()
            case protocol.StopRequest():
                self._overlay.release(self)
