"""The decoding process. It reads requests from the socket that is its standard input, and answers there."""

import os
import pickle
import socket
import sys
import time
from contextlib import suppress

from data.allocator import keep_freed_memory
from data.children import die_with_parent
from data.video.decode import decode
from data.video.messages import Failed

HEARTBEAT_SECONDS = 0.1


def main() -> None:
    die_with_parent()
    keep_freed_memory()
    channel = socket.socket(fileno=sys.stdin.fileno())
    requests, replies = channel.makefile("rb"), channel.makefile("wb")
    last_beat = time.monotonic()

    def send(message: object) -> None:
        pickle.dump(message, replies, protocol=5)  # which sends an array's memory without copying it
        replies.flush()

    def tick() -> None:
        nonlocal last_beat
        if time.monotonic() - last_beat > HEARTBEAT_SECONDS:
            send(None)
            last_beat = time.monotonic()

    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # decord's FFmpeg cannot be silenced otherwise
    with suppress(EOFError, ConnectionError):  # the parent has gone
        send(None)
        while True:
            try:
                for message in decode(pickle.load(requests), tick):
                    send(message)
            except (ValueError, IndexError, TypeError, RuntimeError, MemoryError) as error:
                send(Failed(f"the decoder failed ({type(error).__name__}: {error})"))
