"""Blocks cross-origin access to the camera and the uploaded files."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class SameOriginMiddleware:
    """Checks `Host` against DNS rebinding, and `Origin` against cross-site requests."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        self._allowed_hosts = {
            f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        host, origin = headers.get("host"), headers.get("origin")
        # Browsers send `Origin` with every state-changing request and WebSocket handshake.
        is_same_origin = origin == f"http://{host}" or (
            origin is None and scope.get("method") in ("GET", "HEAD")
        )
        if host in self._allowed_hosts and is_same_origin:
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await WebSocketClose(1008)(scope, receive, send)
        else:
            response = PlainTextResponse("The studio accepts only same-origin requests.", 403)
            await response(scope, receive, send)
