"""The decoding process. It reads requests from the socket that is its standard input, and answers there."""

import math
import os
import socket
import sys
import time
from contextlib import suppress

from reelcap.data.processes import die_with_parent, keep_freed_memory
from reelcap.data.video.channel import Channel
from reelcap.data.video.decode import decode
from reelcap.data.video.messages import End, Failed, Message, Start


def main(shared_fd: int) -> None:
    """Answer requests until the parent goes. `shared_fd` is the file of the memory through which arrays travel."""
    die_with_parent()
    keep_freed_memory()
    channel = Channel(socket.socket(fileno=sys.stdin.fileno()), shared_fd)
    beat_seconds = next_beat = math.inf

    unsent: list[Message] = []

    def flush() -> None:
        """Send the messages that are waiting. If there are none, the empty list says that the decoder is at work."""
        nonlocal next_beat
        channel.send(unsent)
        unsent.clear()
        next_beat = time.monotonic() + beat_seconds

    def send(message: Message) -> None:
        """Send a message. A span's `Start` and `End` wait for the next one, which spares the parent a waking."""
        unsent.append(message)
        if not isinstance(message, Start | End):
            flush()

    def tick() -> None:
        if time.monotonic() > next_beat:
            flush()

    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # decord's FFmpeg cannot be silenced otherwise
    with suppress(EOFError, ConnectionError):  # the parent has gone
        flush()
        while True:
            request, beat_seconds = channel.receive()
            next_beat = time.monotonic() + beat_seconds
            try:
                for message in decode(request, tick):
                    send(message)
            except (ValueError, IndexError, TypeError, RuntimeError, MemoryError) as error:
                send(Failed(f"the decoder failed ({type(error).__name__}: {error})"))
