"""Starts studios, and sends them HTTP and WebSocket requests."""

import http.client
import json
import os
import re
import socket
import subprocess
import threading
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import numpy as np
from support import build_command, wait_until, write_video
from websockets.sync.client import connect

from rmvit.core.errors import raise_if_cancelled
from rmvit.core.options import MattingOptions
from rmvit.studio import workspace
from rmvit.studio.server import StudioServer, create_http_server

SETTINGS = {
    "type": "settings",
    "background": "blur",
    "blur": 1,
    "choke": 0,
    "feather": 0,
    "despill": "auto",
    "view": "result",
}


def describe_studio(port, directory, **fields):
    def list_files():
        return [path for path in directory.rglob("[!.]*") if path.is_file()]

    host = f"127.0.0.1:{port}"
    return SimpleNamespace(
        port=port, host=host, url=f"http://{host}", list_files=list_files, **fields
    )


@contextmanager
def run_studio_thread():
    """Serve from this process, so that a test can patch the studio."""
    (directory := Path("uploads").absolute()).mkdir()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        server = create_http_server(StudioServer(directory, MattingOptions(downsample=0.6)), port)
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield describe_studio(port, directory)
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def run_studio_process(port=0):
    """Run the command, with `temporary` in the working directory as its temporary directory."""
    (directory := Path("temporary").absolute()).mkdir(exist_ok=True)
    arguments = build_command("studio", "--port", port, "--no-browser")
    environment = {**os.environ, "TMPDIR": str(directory)}
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)/", process.stderr.readline())[1])
            yield describe_studio(port, directory, process=process)
        finally:
            process.kill()


def pause_conversions(monkeypatch):
    """Make each conversion wait, before it opens any file, until the returned event is set."""
    resume_event, convert = threading.Event(), workspace.convert

    def convert_after_resume(*paths, cancel, **options):
        wait_until(lambda: resume_event.is_set() or cancel.is_set())
        raise_if_cancelled(cancel.is_set)
        return convert(*paths, cancel=cancel, **options)

    monkeypatch.setattr(workspace, "convert", convert_after_resume)
    return resume_event


def write_ramp_video(path, frame_count, **options):
    """Write gray frames whose level is 8 times their index."""
    frames = [np.full((48, 64, 3), 8 * index % 256, "u1") for index in range(frame_count)]
    return write_video(path, frames, **options)


def send_request(studio, method, path, body=None, **headers):
    with closing(http.client.HTTPConnection(studio.host)) as connection:
        connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
        with connection.getresponse() as response:
            return SimpleNamespace(
                status=response.status, headers=response.headers, body=response.read()
            )


def open_websocket(studio, path="/session", origin=None):
    url = f"ws://{studio.host}{path}"
    return connect(url, origin=origin or studio.url, proxy=None, max_queue=None)


class StudioClient:
    """The page's side of the protocol."""

    def __init__(self, studio, websocket):
        self.studio, self.websocket, self.hello = studio, websocket, json.loads(websocket.recv())
        self.key, self.state = self.hello["key"], self.hello["state"]

    def send_message(self, **fields):
        self.websocket.send(json.dumps(fields))

    def receive_message(self):
        message = self.websocket.recv(timeout=120)
        message = json.loads(message) if isinstance(message, str) else message
        if isinstance(message, dict) and message["type"] == "state":
            self.state = message
        return message

    def receive_response(self):
        """Return the next preview or error."""
        while (message := self.receive_message()) is self.state:
            pass
        return message

    def wait_for_state(self, predicate):
        while not predicate(self.state):
            assert (message := self.receive_message()) is self.state, message
        return self.state

    def upload_file(self, role, path, name=None):
        url = f"/sessions/{self.key}/{role}?name={quote(name or path.name)}"
        response = send_request(self.studio, "PUT", url, path.read_bytes(), Origin=self.studio.url)
        return json.loads(response.body)

    def download_result(self):
        return send_request(self.studio, "GET", f"/sessions/{self.key}/result")


@contextmanager
def connect_client(studio, query=""):
    with open_websocket(studio, f"/session?{query}") as websocket:
        yield StudioClient(studio, websocket)
