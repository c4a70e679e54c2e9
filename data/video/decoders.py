"""Decoding processes, seen from the parent: started, watched, killed when they hang, and kept for the next group."""

import atexit
import os
import pickle
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import Empty, Full, Queue
from typing import TypeVar

import numpy as np

from reelcap.data.video.channel import Channel, Keep, shared_file
from reelcap.data.video.messages import DecodeRequest, Done, Failed, Message

T = TypeVar("T")

START_SECONDS = 300
QUEUED_MESSAGES = 12
HEARTBEATS = 20
"""How often a decoder that is at work says so, within the time that counts as a stall."""

# -P and our own folder first: neither the working directory nor PYTHONPATH can supply another `reelcap`.
_CODE = """
import sys
sys.path.insert(0, sys.argv[1])
from reelcap.data.video.decode_worker import main
main(int(sys.argv[2]))
"""
_COMMAND = [sys.executable, "-P", "-c", _CODE, str(Path(__file__).parents[3])]
_ENVIRONMENT = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "DECORD_NUM_THREADS"], "1")

# Linux kills a decoder when the thread that started it ends, so all are started from one that never does.
_launcher = ThreadPoolExecutor(1, thread_name_prefix="decoder-launcher")


class Decoder:
    """One decoding process, and the channel to it. Making one waits until the process is ready."""

    def __init__(self) -> None:
        parent_end, child_end = socket.socketpair()
        with child_end, shared_file() as shared:
            self._channel = Channel(parent_end, shared.fileno())
            self.process = _launcher.submit(
                lambda: subprocess.Popen(
                    [*_COMMAND, str(shared.fileno())],
                    stdin=child_end.fileno(),
                    stdout=subprocess.DEVNULL,
                    pass_fds=[shared.fileno()],
                    cwd="/",
                    env=os.environ | _ENVIRONMENT,
                    process_group=0,  # Ctrl-C is for the parent, which then ends the decoder
                )
            ).result()
        parent_end.settimeout(START_SECONDS)
        try:
            self._channel.receive()
        except (EOFError, OSError) as error:
            self.close()
            raise RuntimeError("A decoding process could not start; its own message is above.") from error

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def decode(self, request: DecodeRequest, stall_seconds: float, keep: Keep) -> Iterator[Message]:
        """The decoder's messages for one request. If it crashes or stalls, it is ended and a `Failed` comes last.

        Only time spent waiting for the decoder counts as a stall, and not time that it spends waiting for the caller.
        """
        self._channel.socket.settimeout(stall_seconds)
        messages: list[Message] = []
        try:
            self._channel.send((request, stall_seconds / HEARTBEATS))
            while not (messages and isinstance(messages[-1], Done | Failed)):
                messages = self._channel.receive(keep)
                yield from messages
        except TimeoutError:
            self.close()
            yield Failed(f"the decoder made no progress for {stall_seconds:g} s and was ended")
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            yield Failed(f"the decoder crashed (exit status {self.process.returncode})")

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._channel.close()


_idle: deque[Decoder] = deque()


@atexit.register
def close_idle() -> None:
    """End the decoders that are being kept for later work."""
    while _idle:
        _idle.pop().close()


def decode_all(
    requests: Sequence[DecodeRequest], workers: int, stall_seconds: float, keep: Keep = np.copy
) -> Generator[tuple[int, Message] | None, None, None]:
    """Decode videos in several processes, and yield each message with its request's position.

    The videos' messages are interleaved, and decoding runs ahead by a bounded amount. After a second without news it
    yields None, so that the caller can keep its own deadlines. Closing it early kills the decoders still at work.
    """
    work = _SharedWork(requests, stall_seconds, keep)
    feeders = [threading.Thread(target=work.feed, daemon=True) for _ in range(min(workers, len(requests)))]
    for feeder in feeders:
        feeder.start()
    unfinished = len(requests)
    try:
        while unfinished:
            try:
                item = work.arrived.get(timeout=1)
            except Empty:
                yield None
                continue
            if isinstance(item, Exception):
                raise item
            position, message = item
            if isinstance(message, Done | Failed):
                unfinished -= 1
            yield position, message
    finally:
        work.stopped.set()
        if unfinished:
            work.kill_busy()
        for feeder in feeders:
            feeder.join()


class _SharedWork:
    """Requests that several threads hand to decoders, and the queue in which the decoders' messages arrive."""

    def __init__(self, requests: Sequence[DecodeRequest], stall_seconds: float, keep: Keep) -> None:
        self.arrived: Queue[tuple[int, Message] | Exception] = Queue(QUEUED_MESSAGES)
        self.stopped = threading.Event()
        self._waiting = deque(enumerate(requests))
        self._stall_seconds = stall_seconds
        self._keep = keep
        self._busy: dict[int, Decoder] = {}
        """By the position of the request that each is reading. Whoever takes one out decides its fate."""

    def feed(self) -> None:
        """Have one request after another decoded, until none is left or the work is stopped. An error is queued."""
        try:
            while not self.stopped.is_set() and (numbered := _take(self._waiting)):
                self._decode(*numbered)
        except Exception as error:
            put_unless_stopped(self.arrived, error, self.stopped)

    def kill_busy(self) -> None:
        for position in list(self._busy):
            if decoder := self._busy.pop(position, None):
                decoder.process.kill()

    def _decode(self, position: int, request: DecodeRequest) -> None:
        """Queue all the messages for one request, and then keep its decoder for later unless it was killed."""
        decoder = _ready_decoder()
        self._busy[position] = decoder
        try:
            if not self.stopped.is_set():
                for message in decoder.decode(request, self._stall_seconds, self._keep):
                    put_unless_stopped(self.arrived, (position, message), self.stopped)
        except Exception:
            decoder.close()  # or a GPU would go on reading its pages, at an address that is given out again
            raise
        if self._busy.pop(position, None):
            _idle.append(decoder)
        else:
            decoder.close()


def put_unless_stopped(queue: Queue[T], item: T, stopped: threading.Event) -> None:
    """Put an item in a queue. It waits for room, but gives up once `stopped` says that the reader has gone."""
    while not stopped.is_set():
        with suppress(Full):
            return queue.put(item, timeout=0.1)
    return None


def _ready_decoder() -> Decoder:
    """An idle decoder that is still alive, or else a new one."""
    while decoder := _take(_idle):
        if decoder.alive:
            return decoder
        decoder.close()
    return Decoder()


def _take(shared: deque[T]) -> T | None:
    """Remove and return the first item of a queue that threads share, or None if it is empty."""
    try:
        return shared.popleft()
    except IndexError:
        return None
