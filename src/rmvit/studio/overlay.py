"""Broadcasts one camera's cutout to the overlay pages that OBS displays."""

import asyncio
from contextlib import suppress

from starlette.websockets import WebSocket

from rmvit.studio.protocol import DISCONNECT_ERRORS


class OverlayBroadcaster:
    """The first session to start a camera owns the overlay. A slow viewer skips frames."""

    def __init__(self) -> None:
        self._owner: object = None
        self._viewer_queues: set[asyncio.Queue[bytes]] = set()

    def acquire(self, session: object) -> bool:
        """Take ownership if there is no owner; return whether `session` should broadcast now."""
        self._owner = self._owner or session
        return bool(self._viewer_queues) and self._owner is session

    def release(self, session: object) -> None:
        """Clear the overlay and give up ownership, if `session` is the owner."""
        if self._owner is session:
            self._owner = None
            self.broadcast_preview(b"")

    def broadcast_preview(self, preview: bytes) -> None:
        """Queue the result of `encode_preview` for each viewer. Empty bytes clear the overlay."""
        for queue in self._viewer_queues:
            if queue.full():
                queue.get_nowait()
            queue.put_nowait(preview)

    async def serve_viewer(self, websocket: WebSocket) -> None:
        """Send previews until the viewer disconnects. It acknowledges each before the next."""

        async def send_previews() -> None:
            with suppress(*DISCONNECT_ERRORS):
                while True:
                    await websocket.send_bytes(await queue.get())
                    await acknowledgments.acquire()

        await websocket.accept()
        queue, acknowledgments = asyncio.Queue[bytes](1), asyncio.Semaphore(0)
        self._viewer_queues.add(queue)
        task = asyncio.create_task(send_previews())
        try:
            async for _ in websocket.iter_text():
                acknowledgments.release()
        finally:
            self._viewer_queues.discard(queue)
            task.cancel()
