"""Prefect's `flow` and `task`, for functions that users call from Python.

Called with no server configured, they use the embedded one, as the commands do. Prefect's own stand-in gives up if it
has not started in 20 seconds, which on a busy machine it often has not.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import prefect.settings
from prefect import Flow, Task
from prefect.context import FlowRunContext, TaskRunContext

from flows.server.launch import embedded_server, require_server

P = ParamSpec("P")
R = TypeVar("R")


@contextmanager
def _some_server() -> Iterator[None]:
    if prefect.settings.get_current_settings().api.url or FlowRunContext.get() or TaskRunContext.get():
        yield
        return
    server = embedded_server()
    with prefect.settings.temporary_settings({getattr(prefect.settings, k): v for k, v in server.settings.items()}):
        require_server(server)
        yield


class _ServedFlow(Flow):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        with _some_server():
            return super().__call__(*arguments, **options)


class _ServedTask(Task):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        with _some_server():
            return super().__call__(*arguments, **options)


def flow(**options: Any) -> Callable[[Callable[P, R]], Flow[P, R]]:
    return lambda function: _ServedFlow(function, **options)


def task(**options: Any) -> Callable[[Callable[P, R]], Task[P, R]]:
    return lambda function: _ServedTask(function, **options)
