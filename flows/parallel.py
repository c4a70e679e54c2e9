"""Running one task on many inputs."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from prefect import Task

from pipeline.settings import MachineSettings

R = TypeVar("R")
Call = tuple[Task[..., R], dict[str, Any]]


def run_all(
    calls: Sequence[Call[R]], machine: MachineSettings, on_result: Callable[[R], None] | None = None
) -> list[R]:
    """Each call's result, in order."""
    results = []
    for task, arguments in calls:
        results.append(task(**arguments))
        if on_result:
            on_result(results[-1])
    return results
