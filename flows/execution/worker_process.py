"""A process that runs the functions that it is sent, one at a time. It knows nothing of Prefect.

loky's and pebble's pools would not do: their workers outlive a killed parent, and would keep its GPU; neither brings
progress back; and pebble's run the user's main script again.
"""

import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from reelcap.data.processes import die_with_parent
from reelcap.pipeline.log import log

SAVING_SECONDS = 25.0
"""How long a worker that is asked to stop may take to save its work. Prefect kills a cancelled run after 30."""


class WorkerDiedError(Exception):
    """The process ended before it answered."""

    def __init__(self, status: int) -> None:
        self.status = status


class Worker:
    """A worker process, seen from its parent. It lives no longer than the thread that made it."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        parent_end, worker_end = socket.socketpair()
        with worker_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "reelcap.flows.execution.worker_process", str(worker_end.fileno())],
                stdin=subprocess.DEVNULL,
                env=os.environ | environment,
                pass_fds=[worker_end.fileno()],
                process_group=0,  # Ctrl-C is for the parent, which then ends us
            )
        self._connection = Connection(parent_end.detach())

    def call(self, function: Callable[..., Any], arguments: tuple, watcher: Callable[..., None] | None) -> Any:
        """Call `function(*arguments, watcher)` in the worker, and bring its progress, notices and error back here."""
        with self._noticing_death():
            self._connection.send((function, arguments, watcher is not None))
        while True:
            with self._noticing_death():
                kind, value = self._connection.recv()
            if kind == "result":
                return value
            if kind == "error":
                raise value
            if kind == "notice":
                log.log(*value)
            elif watcher:
                watcher(*value)

    def ask_to_stop(self) -> None:
        """Have it save its work, such as a checkpoint or the finished videos, and exit."""
        self._process.terminate()

    def end(self) -> None:
        """Ask it to stop, and wait until it has. It is killed if that takes too long."""
        self.ask_to_stop()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(SAVING_SECONDS)
        self._process.kill()
        self._process.wait()

    @contextmanager
    def _noticing_death(self) -> Iterator[None]:
        """Turn a broken connection into a `WorkerDiedError`."""
        try:
            yield
        except (EOFError, OSError):  # the latter also if it ended within a message
            raise WorkerDiedError(self._process.wait()) from None


def _work(connection: Connection) -> None:
    """The worker's main loop: run each function that arrives, and send back its result or its error."""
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


class _Stopped(BaseException):
    """Unwinds a worker's function on SIGTERM, so that it keeps what it has finished."""


def _stop(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler and the parent may each send one
    raise _Stopped


if __name__ == "__main__":
    die_with_parent()
    signal.signal(signal.SIGTERM, _stop)
    try:
        _work(Connection(int(sys.argv[1])))
    except (EOFError, ConnectionError):
        sys.exit()
    except _Stopped:
        os._exit(128 + signal.SIGTERM)  # without waiting for its threads
