"""Calling a task so that the graph has its real edges, and only those.

Left to itself, Prefect looks for edges in every caption of a dataset, which is half the time of a cached run, and
finds false ones, since it takes a new list or string for a dead one that had the same address.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

from prefect import Task
from prefect.client.schemas.objects import RunInput
from prefect.task_engine import run_task_sync
from prefect.utilities.annotations import quote
from prefect.utilities.engine import get_state_for_result, link_state_to_task_run_result

R = TypeVar("R")


def call(task: Task[..., R], /, after: Sequence[object] = (), **arguments: Any) -> R:
    """`after` are results that the task depends on without being given them."""
    dependencies = edges(arguments)
    dependencies[next(iter(arguments))] |= _producers(after)
    unsearched = {name: quote(value) for name, value in arguments.items()}
    return run_task_sync(task, parameters=unsearched, dependencies=dependencies)  # type: ignore[return-value]


def credit_parts(result: object, parts: Sequence[object]) -> None:
    """Give a task that is called with one of the parts an edge from the task that returned the whole."""
    if found := get_state_for_result(result):
        link_state_to_task_run_result(found[0], parts)


def edges(arguments: dict[str, Any]) -> dict[str, set[RunInput]]:
    return {name: _producers(value if isinstance(value, list) else [value]) for name, value in arguments.items()}


def _producers(values: Sequence[object]) -> set[RunInput]:
    """Of the records among the values: Prefect knows those by weak reference, and not only by address."""
    found = filter(None, (get_state_for_result(value) for value in values if hasattr(value, "__weakref__")))
    return {edge for state, kind in found if (edge := state.state_details.to_run_result(kind))}
