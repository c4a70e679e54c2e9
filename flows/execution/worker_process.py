"""A process that runs the functions that it is sent, one at a time. It knows nothing of Prefect.

loky's and pebble's pools would not do: their workers outlive a killed parent, and would keep its GPU; neither brings
progress back; and pebble's run the user's main script again.
"""

import logging
import os
import pickle
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any

from reelcap.data.processes import die_with_parent
from reelcap.pipeline.log import log


class WorkerDiedError(Exception):
    """The process ended before it answered."""

    def __init__(self, status: int) -> None:
        self.status = status


class Worker:
    """Lives no longer than the thread that made it."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "reelcap.flows.execution.worker_process", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                env=os.environ | environment,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the parent, which then ends us
            )
        self._connection = Connection(ours.detach())

    def call(self, function: Callable[..., Any], arguments: tuple, watcher: Callable[..., None] | None) -> Any:
        """`function(*arguments, watcher)`, with its progress, its notices and its error brought back here."""
        request: tuple | None = (function, arguments, watcher is not None)
        while True:
            try:
                if request:
                    self._connection.send(request)
                kind, value = self._connection.recv()
            except (EOFError, ConnectionError):
                raise WorkerDiedError(self._process.wait()) from None
            if kind == "result":
                return value
            if kind == "error":
                raise value
            if kind == "notice":
                log.log(*value)
            elif watcher:
                watcher(*value)
            request = None

    def end(self) -> None:
        self._process.kill()
        self._process.wait()


def _work(connection: Connection) -> None:
    sending = threading.Lock()

    def send(kind: str, value: object) -> None:
        with sending:
            connection.send((kind, value))

    def watcher(*progress: object) -> None:
        send("progress", progress)

    class Notices(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send("notice", (record.levelno, record.getMessage()))

    log.addHandler(Notices())
    log.setLevel(logging.INFO)
    while True:
        request = connection.recv_bytes()
        try:
            function, arguments, watched = pickle.loads(request)
            send("result", function(*arguments, watcher) if watched else function(*arguments))
        except Exception as error:
            sendable = _sendable(error)
            sendable.add_note(f"In the worker:\n{traceback.format_exc()}")
            send("error", sendable)


def _sendable(error: Exception) -> Exception:
    """The error itself if it can be pickled and unpickled, else its type and its message."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


if __name__ == "__main__":
    die_with_parent()
    try:
        _work(Connection(int(sys.argv[1])))
    except (EOFError, ConnectionError):
        sys.exit()
