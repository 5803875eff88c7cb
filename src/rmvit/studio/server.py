"""The studio's routes, and the lifetime of its workspaces."""

import asyncio
import mimetypes
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from rmvit.core.errors import OptionError, RmvitError
from rmvit.core.options import MattingOptions
from rmvit.core.temporary_directory import TemporaryDirectory
from rmvit.matting.streaming import StreamingEstimator
from rmvit.studio.file_store import MAX_UPLOAD_BYTES
from rmvit.studio.overlay import OverlayBroadcaster
from rmvit.studio.protocol import DISCONNECT_ERRORS, describe_upload
from rmvit.studio.security import SameOriginMiddleware
from rmvit.studio.session import StudioSession
from rmvit.studio.workspace import Workspace

STATIC_DIRECTORY = Path(__file__).parent / "static"
EXPIRY_INTERVAL_SECONDS = 60
# These override the Windows registry and /etc/mime.types: browsers reject an incorrect type.
MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def _create_error_response(message: str, status_code: int) -> Response:
    return JSONResponse({"error": message}, status_code)


class StudioServer:
    """`app` is the ASGI application. Every workspace stores its files in `directory`."""

    def __init__(self, directory: Path, matting: MattingOptions) -> None:
        self._directory, self._matting, self._overlay = directory, matting, OverlayBroadcaster()
        self._workspaces: dict[str, Workspace] = {}
        for extension, media_type in MEDIA_TYPES.items():
            mimetypes.add_type(media_type, extension)
        self.app = Starlette(
            routes=[
                WebSocketRoute("/session", self._serve_session),
                WebSocketRoute("/overlay", self._overlay.serve_viewer),
                Route("/overlay", lambda request: FileResponse(STATIC_DIRECTORY / "overlay.html")),
                Route("/sessions/{key}/result", self._download_result),
                Route("/sessions/{key}/{role}", self._upload_file, methods=["PUT"]),
                Mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True)),
            ]
        )

    async def expire_workspaces(self) -> None:
        """Delete the workspaces whose idle timeout has elapsed."""
        for key, workspace in list(self._workspaces.items()):
            if workspace.is_expired():
                self._workspaces.pop(key).remove_files()

    def _select_workspace(self, key: str, recent_key: str) -> Workspace:
        """Return the tab's own workspace, the browser's last if no page has it, or a new one."""
        if key in self._workspaces:
            return self._workspaces[key]
        if (workspace := self._workspaces.get(recent_key)) is None or workspace.change_events:
            workspace = Workspace(self._directory, self._matting)
            self._workspaces[workspace.key] = workspace
        return workspace

    async def _serve_session(self, websocket: WebSocket) -> None:
        await websocket.accept()
        query = websocket.query_params
        workspace = self._select_workspace(query.get("key", ""), query.get("recent", ""))
        with suppress(*DISCONNECT_ERRORS):
            await StudioSession(websocket, workspace, self._matting, self._overlay).serve_page()

    async def _upload_file(self, request: Request) -> Response:
        workspace = self._workspaces.get(request.path_params["key"])
        if workspace is None or request.path_params["role"] not in ("input", "background"):
            return _create_error_response("the session has expired; reload the page", 404)
        name = request.query_params.get("name", "upload")
        too_large = f"{name} exceeds {MAX_UPLOAD_BYTES / 1e9:g} GB; use rmvit convert"
        if int(request.headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
            return _create_error_response(too_large, 413)
        with workspace.track_upload(upload := workspace.store.allocate_file(name)):
            try:
                with upload.path.open("wb") as file:
                    async for chunk in request.stream():
                        if file.tell() + len(chunk) > MAX_UPLOAD_BYTES:
                            return _create_error_response(too_large, 413)
                        await asyncio.to_thread(file.write, chunk)
                description = await asyncio.to_thread(describe_upload, upload)  # validates it
            except (OSError, ClientDisconnect) as error:
                reason = getattr(error, "strerror", "the client disconnected")
                return _create_error_response(f"cannot store {name}: {reason}", 507)
            except Exception as error:
                status_code = 422 if isinstance(error, RmvitError) else 500
                return _create_error_response(workspace.store.format_error(error), status_code)
            if request.path_params["role"] == "input":
                workspace.set_input(upload)
            else:
                workspace.store.set_file("background", upload)
            return JSONResponse(description)

    async def _download_result(self, request: Request) -> ASGIApp:
        workspace = self._workspaces.get(request.path_params["key"])
        if workspace is None or (result := workspace.store.files.get("result")) is None:
            return _create_error_response("there is no result to download", 404)

        async def send_result(scope: Scope, receive: Receive, send: Send) -> None:
            with workspace.store.retain_files(result):
                await FileResponse(result.path, filename=result.display_name)(scope, receive, send)

        return send_result


def create_http_server(studio: StudioServer, port: int) -> uvicorn.Server:
    """Return a server for a socket that listens on `port`."""
    config = uvicorn.Config(
        SameOriginMiddleware(studio.app, port),
        lifespan="off",
        log_level="warning",
        proxy_headers=False,
        ws_per_message_deflate=False,  # JPEG is already compressed
        ws_ping_interval=None,  # a browser may suspend a hidden page
        timeout_graceful_shutdown=3,
        callback_notify=studio.expire_workspaces,
        timeout_notify=EXPIRY_INTERVAL_SECONDS,
    )
    return uvicorn.Server(config)


def run_server(port: int, matting: MattingOptions, on_started: Callable[[str], None]) -> None:
    """Serve on the loopback interface until interrupted.

    Args:
        port: TCP port, or 0 for any free port.
        matting: Applies to every session.
        on_started: Called with the page's URL once the socket is listening.
    """
    StreamingEstimator(matting, matting.thread_count)  # fail fast on an invalid model or device
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise OptionError(f"cannot listen on port {port}: {error.strerror}; try --port") from error
    with listener, TemporaryDirectory(Path(tempfile.gettempdir()), "rmvit-studio") as directory:
        port = listener.getsockname()[1]
        server = create_http_server(StudioServer(directory, matting), port)
        on_started(f"http://127.0.0.1:{port}/")
        with suppress(KeyboardInterrupt):
            server.run([listener])
