"""Running one task on many inputs: here, on this machine's workers, or on Ray."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from contextvars import Context, copy_context
from typing import Any, TypeVar

from prefect import Task

from flows.execution import pool as workers
from flows.execution.gpus import gpus_for
from flows.execution.handles import call
from pipeline.settings.records import MachineSettings

R = TypeVar("R")
Call = tuple[Task[..., R], dict[str, Any]]


def run_all(
    calls: Sequence[Call[R]], machine: MachineSettings, on_result: Callable[[R], None] = lambda result: None
) -> list[R]:
    """Each call's result, in order. `on_result` is given them as they finish; the first error ends the rest."""
    if not calls:
        return []
    if machine.ray_address:
        from flows.execution.ray_cluster import run_on_ray

        return run_on_ray(calls, machine.ray_address, machine.device, machine.jobs, on_result)
    # A GPU is always used from a worker, whose end gives all its memory back for the next run to take.
    if (gpus := gpus_for(machine.device)) or min(machine.jobs, len(calls)) > 1:
        return _run_on(workers.Workers(gpus, min(machine.jobs or len(calls), len(calls))), calls, on_result)
    results = []
    for task, arguments in calls:
        results.append(call(task, **arguments))
        on_result(results[-1])
    return results


def _run_on(pool: workers.Workers, calls: Sequence[Call[R]], on_result: Callable[[R], None]) -> list[R]:
    def run(context: Context, task: Task[..., R], arguments: dict[str, Any]) -> R:
        context.run(workers.current.set, pool)
        return context.run(call, task, **arguments)

    with ThreadPoolExecutor(pool.size) as threads, closing(pool):
        futures = [threads.submit(run, copy_context(), *one) for one in calls]
        try:
            for future in as_completed(futures):
                on_result(future.result())
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
    return [future.result() for future in futures]
