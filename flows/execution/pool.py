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
from prefect.exceptions import TerminationSignal

from reelcap.data.errors import InputError
from reelcap.flows.execution.worker_process import Worker, WorkerDiedError
from reelcap.pipeline.devices.gpus import ALL_TAKEN, POLL_SECONDS, Gpu, lock_any
from reelcap.pipeline.devices.resources import SHARERS, usable_cores
from reelcap.pipeline.log import log

R = TypeVar("R")
ATTEMPTS = 3


class Workers:
    """A pool of workers. Each starts when it is first needed, and keeps its networks and its GPU until `close`."""

    def __init__(self, gpus: Sequence[Gpu], jobs: int) -> None:
        """There is a worker for each GPU, but no more than `jobs` unless that is 0. Without GPUs there are `jobs`."""
        if gpus:
            self.size = min(jobs, len(gpus)) if jobs else len(gpus)
        else:
            self.size = max(jobs, 1)
        self._gpus = gpus
        self._workers: dict[Worker, FileLock | None] = {}
        """Every live worker, with the lock on its GPU."""
        self._idle: list[Worker] = []
        self._changed = threading.Condition()
        self._closed = False
        self._told_of_waiting = False

    def call(self, function: Callable[..., R], arguments: tuple, watcher: Callable[..., None] | None = None) -> R:
        """Run a function on a free worker. If that is killed, it starts again on another, from what it had stored."""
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
        """End every worker. One that is at work first saves what it has done."""
        with self._changed:
            self._closed = True
            for worker in self._workers:
                worker.ask_to_stop()
            for worker in list(self._workers):
                self._dismiss(worker)
            self._changed.notify_all()

    def _take(self) -> Worker:
        """An idle worker or a new one. It waits if all are busy, or if other runs hold the GPUs."""
        with self._changed:
            while not self._closed:
                if self._idle:
                    return self._idle.pop()
                if len(self._workers) < self.size and (worker := self._start()):
                    return worker
                if not self._workers and not self._told_of_waiting:
                    log.warning(ALL_TAKEN)
                    self._told_of_waiting = True
                self._changed.wait(POLL_SECONDS)
        raise TerminationSignal(signal.SIGTERM)  # the run has ended, which is no failure of this task

    def _start(self) -> Worker | None:
        """Start a worker with its share of the cores, and a GPU if the pool has any. None if all those are locked."""
        threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, usable_cores() // self.size))
        environment = {"OMP_NUM_THREADS": threads, SHARERS: str(self.size)}
        lock = None
        if locked := lock_any(self._gpus):
            gpu, lock = locked
            environment["CUDA_VISIBLE_DEVICES"] = gpu.visible
        elif self._gpus:
            return None
        worker = Worker(environment)
        self._workers[worker] = lock
        return worker

    def _dismiss(self, worker: Worker) -> None:
        """End a worker, and release its GPU."""
        with self._changed:
            worker.end()
            if lock := self._workers.pop(worker, None):
                lock.release()


current_pool: ContextVar[Workers | None] = ContextVar("workers", default=None)


def on_worker(function: Callable[..., R], *arguments: Any, watcher: Callable[..., None] | None = None) -> R:
    """Call `function(*arguments, watcher)` on one of the flow's workers if it has any, else here."""
    if workers := current_pool.get():
        return workers.call(function, arguments, watcher)
    return function(*arguments, watcher) if watcher else function(*arguments)
