"""Worker processes on this machine: one for each GPU, or as many as were asked for without any.

A task stays in the flow's process and sends only its work here. So a cached task needs no worker and waits for no GPU,
and progress reaches the terminal and the UI in one way wherever the work is done.
"""

import os
import signal
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from filelock import FileLock

from reelcap.data.errors import InputError
from reelcap.flows.execution.worker_process import Worker, WorkerDiedError
from reelcap.pipeline.devices.gpus import ALL_TAKEN, POLL_SECONDS, Gpu, lock_any
from reelcap.pipeline.devices.resources import SHARERS, usable_cores
from reelcap.pipeline.log import log

R = TypeVar("R")
ATTEMPTS = 3


class Workers:
    """Workers start when they are first needed, and keep their networks and their GPU until `close`."""

    def __init__(self, gpus: Sequence[Gpu], jobs: int) -> None:
        self.size = min(jobs or len(gpus), len(gpus)) if gpus else max(jobs, 1)
        self._gpus = gpus
        self._held: dict[Worker, FileLock | None] = {}
        self._idle: list[Worker] = []
        self._changed = threading.Condition()
        self._closed = self._told_of_waiting = False

    def call(self, function: Callable[..., R], arguments: tuple, watcher: Callable[..., None] | None = None) -> R:
        """Work whose process is killed starts again in another, and goes on from what it had stored."""
        for _ in range(ATTEMPTS):
            worker = self._take()
            try:
                result = worker.call(function, arguments, watcher)
            except BaseException as error:
                self._dismiss(worker)
                if not isinstance(error, WorkerDiedError):
                    raise
                status = error.status
            else:
                with self._changed:
                    self._idle.append(worker)
                    self._changed.notify()
                return result
        advice = "Its own message, if it left one, is above. Run again"
        if status == -signal.SIGKILL:  # which is how the kernel frees memory
            advice = (
                "It was killed, most likely for want of memory. Lower machine.jobs or the batch size, and run again"
            )
        raise InputError(
            f"A worker process died {ATTEMPTS} times on the same task (exit status {status}). "
            f"{advice}: what was finished is kept."
        )

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for worker in list(self._held):
                self._dismiss(worker)
            self._changed.notify_all()

    def _take(self) -> Worker:
        with self._changed:
            while not self._closed:
                if self._idle:
                    return self._idle.pop()
                if len(self._held) < self.size and (worker := self._start()):
                    return worker
                if not self._held and not self._told_of_waiting:
                    log.warning(ALL_TAKEN)
                    self._told_of_waiting = True
                self._changed.wait(POLL_SECONDS)
        raise InterruptedError("The run has ended.")

    def _start(self) -> Worker | None:
        environment = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(max(1, usable_cores() // self.size))}
        environment[SHARERS] = str(self.size)
        gpu, lock = lock_any(self._gpus) or (None, None)
        if gpu:
            environment["CUDA_VISIBLE_DEVICES"] = gpu.visible
        elif self._gpus:
            return None
        worker = Worker(environment)
        self._held[worker] = lock
        return worker

    def _dismiss(self, worker: Worker) -> None:
        with self._changed:
            worker.end()
            if lock := self._held.pop(worker, None):
                lock.release()


current_pool: ContextVar[Workers | None] = ContextVar("workers", default=None)


def on_worker(function: Callable[..., R], *arguments: Any, watcher: Callable[..., None] | None = None) -> R:
    """`function(*arguments, watcher)` on one of the flow's workers if it has any, else here."""
    if workers := current_pool.get():
        return workers.call(function, arguments, watcher)
    return function(*arguments, watcher) if watcher else function(*arguments)
