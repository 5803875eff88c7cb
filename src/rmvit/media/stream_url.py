"""Opens stream URLs. Their paths and queries contain secrets, so only `label` may be shown."""

import atexit
import shutil
import ssl
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE
from typing import Any, Literal
from urllib.parse import urlsplit

import av

from rmvit.core.errors import OptionError, StreamError

TIMEOUT_SECONDS = 5  # without data, after which a connection counts as lost
TIMEOUT_MICROSECONDS = str(TIMEOUT_SECONDS * 10**6)
ALLOWED_PROTOCOLS = "rtmp,rtmps,rtp,http,https,tcp,tls,udp,crypto"  # excludes local files
SCHEMES_BY_MODE = {
    "r": ("rtmp", "rtmps", "rtsp", "srt", "http", "https", "udp"),
    "w": ("rtmp", "rtmps", "srt"),
}

# An http URL needs the TLS options in case it redirects to https, and leaves them unused otherwise.
warnings.filterwarnings(
    "ignore",
    r"The demuxer did not use these options: \{'tls_verify': '1'(, 'ca_file': '[^']*')?\}$",
    av.error.UnusedOptionWarning,
    __name__,
)


@contextmanager
def redact_errors(label: str) -> Iterator[None]:
    """Re-raise I/O errors as `StreamError`, with `label` instead of the URL that FFmpeg quotes."""
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        reason = "timed out" if isinstance(error, av.ExitError) else error.strerror
        raise StreamError(f"{label}: {reason}") from None


class StreamUrl:
    """A validated URL to read (`mode` "r") or write ("w"). `label` is its scheme and host."""

    def __init__(self, url: str, mode: Literal["r", "w"]) -> None:
        try:
            parts = urlsplit(url)
        except ValueError:
            raise OptionError("the stream URL is malformed") from None
        if parts.scheme not in SCHEMES_BY_MODE[mode]:
            raise OptionError(
                f"the stream URL's scheme must be one of {', '.join(SCHEMES_BY_MODE[mode])}"
            )
        self._url, self._mode, self._scheme = url, mode, parts.scheme
        self.label = f"{parts.scheme}://{parts.hostname or ''}/..."
        if parts.scheme == "srt" and not shutil.which("ffmpeg"):
            raise OptionError("SRT needs the ffmpeg program, built with libsrt, on the PATH")

    @contextmanager
    def open_container(self, **options: str) -> Iterator[Any]:
        """Yield a PyAV container, opened with FFmpeg's `options`, and close it on exit."""
        if self._scheme == "srt":
            with (
                self._open_srt_relay() as pipe,
                av.open(pipe, self._mode, "mpegts", container_options=options) as container,
            ):
                yield container
            return
        options["protocol_whitelist"] = ALLOWED_PROTOCOLS
        if self._scheme != "rtsp":  # its demuxer opens its own sockets, and has no such option
            options["rw_timeout"] = TIMEOUT_MICROSECONDS
        if self._scheme not in ("rtmp", "udp"):  # the others use TLS, or can redirect to it
            options["tls_verify"] = "1"
            if sys.platform == "linux" and (ca_file := ssl.get_default_verify_paths().cafile):
                options["ca_file"] = ca_file  # the wheel's GnuTLS has no default
        keywords: dict[str, Any] = {"timeout": (3 * TIMEOUT_SECONDS, TIMEOUT_SECONDS)}
        if self._mode == "w":
            keywords, options["flvflags"] = {"format": "flv"}, "no_duration_filesize"
        with av.open(self._url, self._mode, container_options=options, **keywords) as container:
            yield container

    @contextmanager
    def _open_srt_relay(self) -> Iterator[Any]:
        """Yield a pipe to the system's FFmpeg, which relays raw bytes: PyAV's wheel has no SRT."""
        output_flags = "-map 0 -c copy -f data -flush_packets 1".split()
        timeout = ["-rw_timeout", TIMEOUT_MICROSECONDS]
        if self._mode == "w":
            # Each SRT message must hold whole 188-byte MPEG-TS packets. The data demuxer forwards
            # partial reads of the pipe, whereas rawvideo waits for a complete "frame" of 7 packets.
            input_flags = "-f rawvideo -pixel_format gray -video_size 188x7 -probesize 32".split()
            arguments = [*input_flags, "-i", "pipe:", *output_flags, *timeout, self._url]
        else:
            input_flags = "-f data -raw_packet_size 1316 -probesize 32".split()
            arguments = [*input_flags, *timeout, "-i", self._url, *output_flags, "pipe:"]
        stdin, stdout = (PIPE, DEVNULL) if self._mode == "w" else (DEVNULL, PIPE)
        command = ["ffmpeg", "-nostdin", *arguments]
        with subprocess.Popen(command, 0, stdin=stdin, stdout=stdout, stderr=DEVNULL) as process:
            atexit.register(process.kill)  # this thread may be blocked on the pipe at exit
            try:
                yield process.stdin or process.stdout
            finally:
                if process.stdin:
                    process.stdin.close()
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(1)
                process.kill()
                atexit.unregister(process.kill)
