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

# -P and our own folder first: neither the working directory nor PYTHONPATH can supply another `data`.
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
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs, shared_file() as shared:
            self._channel = Channel(ours, shared.fileno())
            self.process = _launcher.submit(
                lambda: subprocess.Popen(
                    [*_COMMAND, str(shared.fileno())],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    pass_fds=[shared.fileno()],
                    cwd="/",
                    env=os.environ | _ENVIRONMENT,
                    process_group=0,  # Ctrl-C is for the parent, which then ends us
                )
            ).result()
        ours.settimeout(START_SECONDS)
        try:
            self._channel.receive()
        except (EOFError, OSError) as error:
            self.close()
            raise RuntimeError("A decoding process could not start; its own message is above.") from error

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def decode(self, request: DecodeRequest, stall_seconds: float, keep: Keep) -> Iterator[Message]:
        """Only time spent waiting on the decoder counts as a stall, not time that it spends waiting on us."""
        self._channel.socket.settimeout(stall_seconds)
        messages: list[Message] = []
        try:
            self._channel.send((request, stall_seconds / HEARTBEATS))
            while not (messages and isinstance(messages[-1], Done | Failed)):
                yield from (messages := self._channel.receive(keep))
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
    while _idle:
        _idle.pop().close()


def decode_all(
    requests: Sequence[DecodeRequest], workers: int, stall_seconds: float, keep: Keep = np.copy
) -> Generator[tuple[int, Message] | None, None, None]:
    """Messages with their request's position, interleaved between videos. Decoding runs ahead by a bounded amount.

    Yields None after a second without news, so that the caller can keep its own deadlines.
    Closing the generator early kills the decoders still at work.
    """
    waiting: deque[tuple[int, DecodeRequest]] = deque(enumerate(requests))
    arrived: Queue[tuple[int, Message] | Exception] = Queue(QUEUED_MESSAGES)
    stopped = threading.Event()
    busy: dict[int, Decoder] = {}

    def feed() -> None:
        try:
            while not stopped.is_set() and (taken := _take(waiting)):
                position, request = taken
                decoder = busy[position] = _ready_decoder()
                try:
                    for message in () if stopped.is_set() else decoder.decode(request, stall_seconds, keep):
                        put_unless_stopped(arrived, (position, message), stopped)
                except Exception:
                    decoder.close()  # or a GPU would go on reading its pages, at an address that is given out again
                    raise
                if busy.pop(position, None):
                    _idle.append(decoder)
                else:
                    decoder.close()
        except Exception as error:
            put_unless_stopped(arrived, error, stopped)

    feeders = [threading.Thread(target=feed, daemon=True) for _ in range(min(workers, len(requests)))]
    for feeder in feeders:
        feeder.start()
    try:
        unfinished = len(requests)
        while unfinished:
            try:
                item = arrived.get(timeout=1)
            except Empty:
                yield None
                continue
            if isinstance(item, Exception):
                raise item
            unfinished -= isinstance(item[1], Done | Failed)
            yield item
    finally:
        stopped.set()
        for position in list(busy):
            if unfinished and (decoder := busy.pop(position, None)):
                decoder.process.kill()
        for feeder in feeders:
            feeder.join()


def put_unless_stopped(queue: Queue[T], item: T, stopped: threading.Event) -> None:
    """Wait for room, but not for a reader that has gone."""
    while not stopped.is_set():
        with suppress(Full):
            return queue.put(item, timeout=0.1)
    return None


def _ready_decoder() -> Decoder:
    while decoder := _take(_idle):
        if decoder.alive:
            return decoder
        decoder.close()
    return Decoder()


def _take(shared: deque[T]) -> T | None:
    try:
        return shared.popleft()
    except IndexError:
        return None
