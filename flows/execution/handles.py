"""How a flow passes one task's result to the next.

Prefect searches a task's arguments for earlier results, in order to draw the graph. In a dataset of many captions that
search takes seconds. So a flow holds each result in a handle, which knows the task run that made it: the value is
passed on quoted, which Prefect does not search, and the run is named in `wait_for`, which draws the edge.
"""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from uuid import UUID

from prefect import State, Task
from prefect.client.schemas.objects import StateDetails
from prefect.context import FlowRunContext
from prefect.states import Completed
from prefect.utilities.annotations import quote

R = TypeVar("R", covariant=True)
OnError = Callable[[int, Exception], None]
"""A function that is told which of several calls failed, by its position, and how. If it returns, the rest go on."""


def raise_error(position: int, error: Exception) -> None:
    """The `OnError` with which the first error ends the rest."""
    raise error


@dataclass(frozen=True)
class Handle(Generic[R]):
    """A task's result, and the run that made it."""

    value: R
    made_by: UUID | None = None
    """The task run; None for a value that no task of this flow made."""


@dataclass(frozen=True)
class Call(Generic[R]):
    """A task with its arguments, any of which may be a handle or a list of handles."""

    task: Task[..., R]
    arguments: Mapping[str, Any]
    after: Sequence[Handle] = ()
    """Results that the task depends on without being given them."""

    def values(self) -> dict[str, Any]:
        """The arguments, with each handle replaced by its value."""

        def opened(argument: Any) -> Any:
            return argument.value if isinstance(argument, Handle) else argument

        return {
            name: [opened(item) for item in argument] if isinstance(argument, list) else opened(argument)
            for name, argument in self.arguments.items()
        }

    def wait_for(self) -> list[State]:
        """States that name the earlier runs and hold no result, so that they are small enough to send to Ray."""
        inputs = list(self.after)
        for argument in self.arguments.values():
            inputs += argument if isinstance(argument, list) else [argument]
        runs = {handle.made_by for handle in inputs if isinstance(handle, Handle) and handle.made_by}
        return [Completed(data=run, state_details=StateDetails(task_run_id=run)) for run in runs]

    def run(self) -> Handle[R]:
        """Run the task in this thread."""
        quoted = {name: quote(value) for name, value in self.values().items()}
        state = self.task(**quoted, wait_for=self.wait_for(), return_state=True)
        value = state.result()
        # Prefect also knows results by their addresses, and would draw an edge from any new object that took over one
        # of those. So each result is kept for as long as the flow runs, by a finaliser that only holds it.
        if flow_run := FlowRunContext.get():
            weakref.finalize(flow_run, lambda kept: None, value)
        return Handle(value, state.state_details.task_run_id)


def collect(
    outcomes: Iterable[tuple[int, Callable[[], Handle[R]]]], on_result: Callable[[R], None], on_error: OnError
) -> list[Handle[R]]:
    """The results of several calls, in the calls' order, without those that failed.

    Each of `outcomes` is a call's position, and a function that gives its result or raises its error.
    """
    results = {}
    for position, result_of in outcomes:
        try:
            results[position] = result_of()
        except Exception as error:
            on_error(position, error)
        else:
            on_result(results[position].value)
    return [results[position] for position in sorted(results)]


def call(task: Task[..., R], /, after: Sequence[Handle] = (), **arguments: Any) -> Handle[R]:
    """Run a task now, with arguments that may be handles."""
    return Call(task, arguments, after).run()
