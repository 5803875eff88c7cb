import random
import select
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager

import pytest
from support import find_free_port, wait_until

from rmvit.media.stream_url import StreamUrl

TS_PACKET_BYTES, SRT_HEADER_BYTES = 188, 16


@contextmanager
def run_srt_receiver():
    """Yield a URL and the received payloads by sequence number, read by a loopback UDP proxy."""
    listener_address = ("127.0.0.1", find_free_port(socket.SOCK_DGRAM))
    listener_url = "srt://{}:{}?mode=listener".format(*listener_address)
    command = f"ffmpeg -nostdin -v quiet -f data -i {listener_url} -map 0 -c copy -f null -"
    payloads, stop_event = {}, threading.Event()

    def forward_datagrams():
        sender_address = None
        while not stop_event.is_set():
            if select.select([proxy], [], [], 0.05)[0]:
                datagram, address = proxy.recvfrom(2048)
                if address == listener_address:
                    proxy.sendto(datagram, sender_address)
                    continue
                sender_address = address
                proxy.sendto(datagram, listener_address)
                if datagram[0] < 0x80:  # the high bit marks a control packet
                    payloads[datagram[:4]] = datagram[SRT_HEADER_BYTES:]

    with (
        socket.socket(type=socket.SOCK_DGRAM) as proxy,
        subprocess.Popen(command.split()) as listener,
    ):
        proxy.bind(("127.0.0.1", 0))
        thread = threading.Thread(target=forward_datagrams)
        thread.start()
        try:
            yield "srt://{}:{}?connect_timeout=60000".format(*proxy.getsockname()), payloads
        finally:
            stop_event.set()
            thread.join()
            listener.kill()


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")
def test_srt_messages_contain_whole_transport_stream_packets():
    """MediaMTX disconnects a sender whose messages are not multiples of 188 bytes."""
    rng = random.Random(0)
    data = b"".join(b"\x47" + rng.randbytes(TS_PACKET_BYTES - 1) for _ in range(7 * 10))
    with run_srt_receiver() as (url, payloads), StreamUrl(url, "w")._open_srt_relay() as pipe:
        for start in range(0, len(data), 3000):  # each write ends inside a packet
            end = start + pipe.write(data[start : start + 3000])
            complete_bytes = end - end % (7 * TS_PACKET_BYTES)
            wait_until(lambda count=complete_bytes: len(b"".join(payloads.values())) >= count)
    messages = [payloads[number] for number in sorted(payloads)]
    assert {len(message) % TS_PACKET_BYTES for message in messages} == {0}
    assert b"".join(messages) == data
