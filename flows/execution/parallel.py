"""Running one task on many inputs: here, on this machine's workers, or on Ray."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from contextvars import Context, copy_context
from typing import TypeVar

from reelcap.flows.execution.handles import Call, Handle, OnError, collect, raise_error
from reelcap.flows.execution.pool import Workers, current_pool
from reelcap.flows.execution.worker_process import Worker
from reelcap.pipeline.devices.choice import choose_device
from reelcap.pipeline.devices.gpus import gpus_for
from reelcap.pipeline.settings.records import MachineSettings

R = TypeVar("R")
TASKS_A_WORKER = 3
"""Enough that a worker which finishes early finds more to do."""


def run_all(
    calls: Sequence[Call[R]],
    machine: MachineSettings,
    on_result: Callable[[R], None] = lambda result: None,
    on_error: OnError = raise_error,
) -> list[Handle[R]]:
    """Run the calls where `machine` says, and give their results in order.

    `on_result` is given each result as it comes. The first error ends the rest, unless `on_error` takes it: that
    call then has no result.
    """
    if not calls:
        return []
    if machine.ray_address:
        from reelcap.flows.execution.ray_cluster import run_on_ray

        return run_on_ray(calls, machine.ray_address, machine.device, machine.jobs, on_result, on_error)
    # A GPU is always used from a worker, whose end gives all its memory back for the next run to take.
    gpus = gpus_for(machine.device)
    if gpus or (machine.jobs > 1 and len(calls) > 1):
        jobs = min(machine.jobs, len(calls)) if machine.jobs else len(calls)
        return _run_on(Workers(gpus, jobs), calls, on_result, on_error)
    return collect(enumerate(call.run for call in calls), on_result, on_error)


@contextmanager
def most_tasks(machine: MachineSettings, group_size: int = 0) -> Iterator[int | None]:
    """Into how many tasks at most to cut work on videos; None for a task to each group.

    A worker's decoders run dry at the end of each task, and on a Ray cluster's GPUs each task starts a new process.
    """
    if not machine.ray_address:
        workers = Workers(gpus_for(machine.device), machine.jobs).size
        if group_size:
            yield None
        else:
            yield 1 if workers == 1 else TASKS_A_WORKER * workers
        return
    from reelcap.flows.execution.ray_cluster import cluster_gpus

    with cluster_gpus(machine.ray_address, machine.device) as gpus:
        yield TASKS_A_WORKER * gpus if gpus else None


def require_device(machine: MachineSettings) -> None:
    """Fail now if a GPU that a later stage names does not work. A process of its own tries it, and frees its memory."""
    if not machine.ray_address and machine.device not in ("auto", "cpu"):
        worker = Worker({})
        try:
            worker.call(choose_device, (machine.device,), None)
        finally:
            worker.end()


def _run_on(
    pool: Workers, calls: Sequence[Call[R]], on_result: Callable[[R], None], on_error: OnError
) -> list[Handle[R]]:
    """Run the calls in threads, one for each worker of the pool, and then close the pool."""

    def run(context: Context, call: Call[R]) -> Handle[R]:
        context.run(current_pool.set, pool)
        return context.run(call.run)

    with ThreadPoolExecutor(pool.size) as threads, closing(pool):
        positions = {threads.submit(run, copy_context(), call): position for position, call in enumerate(calls)}
        try:
            outcomes = ((positions[future], future.result) for future in as_completed(positions))
            return collect(outcomes, on_result, on_error)
        finally:
            # The threads must outlast the pool, since a worker is killed when the thread that started it ends.
            for future in positions:
                future.cancel()
