"""The decoding process. It reads requests from the socket that is its standard input, and answers there."""

import os
import socket
import sys
import time
from contextlib import suppress

from data.allocator import keep_freed_memory
from data.children import die_with_parent
from data.video.channel import Channel
from data.video.decode import decode
from data.video.messages import Failed

HEARTBEAT_SECONDS = 0.1


def main(shared_fd: int) -> None:
    die_with_parent()
    keep_freed_memory()
    channel = Channel(socket.socket(fileno=sys.stdin.fileno()), shared_fd)
    last_beat = time.monotonic()

    def tick() -> None:
        nonlocal last_beat
        if time.monotonic() - last_beat > HEARTBEAT_SECONDS:
            channel.send(None)
            last_beat = time.monotonic()

    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # decord's FFmpeg cannot be silenced otherwise
    with suppress(EOFError, ConnectionError):  # the parent has gone
        channel.send(None)
        while True:
            try:
                for message in decode(channel.receive(), tick):
                    channel.send(message)
            except (ValueError, IndexError, TypeError, RuntimeError, MemoryError) as error:
                channel.send(Failed(f"the decoder failed ({type(error).__name__}: {error})"))
