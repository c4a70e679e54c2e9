"""Prefect's `flow` and `task`, for functions that users call from Python.

Called with no server configured, they use the embedded one, as the commands do. Prefect's own stand-in gives up if it
has not started in 20 seconds, which on a busy machine it often has not.
"""

import inspect
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import prefect.settings
from prefect import Flow, Task
from prefect.context import FlowRunContext, TaskRunContext
from prefect.exceptions import ParameterTypeError

from reelcap.data.addresses import checked_locations, takes_addresses
from reelcap.data.errors import InputError
from reelcap.data.paths import local, takes_paths
from reelcap.flows.display.console import show_notices
from reelcap.flows.display.run_log import RunLog, failure_as_error, log_refusal, our_flows, our_tasks, worth_logging
from reelcap.flows.display.run_name import run_name
from reelcap.flows.parameters import form_signature, without_stray_space
from reelcap.flows.server.access import sign_in
from reelcap.flows.server.ending import keep_cancelling_possible, outliving_the_server, with_ending
from reelcap.flows.server.launch import embedded_server, require_server
from reelcap.pipeline.captioning.backends.server_client import checked_url
from reelcap.pipeline.log import log

P = ParamSpec("P")
R = TypeVar("R")

show_notices()
keep_cancelling_possible()
log.addHandler(RunLog())
for name in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(name).addFilter(worth_logging)
logging.getLogger("prefect.flow_runs").addFilter(failure_as_error)


@contextmanager
def _some_server() -> Iterator[None]:
    """Have a server during the block: that of the enclosing run, else the configured one, else the embedded one."""
    if FlowRunContext.get() or TaskRunContext.get():
        yield
        return
    api = prefect.settings.get_current_settings().api
    if api.url:
        password = api.auth_string.get_secret_value() if api.auth_string else ""
        with _prefect_settings(sign_in(api.url, password)):
            yield
    else:
        server = embedded_server()
        with _prefect_settings(server.settings):
            require_server(server)
            yield


def _prefect_settings(settings: dict[str, str]) -> AbstractContextManager:
    """Change Prefect's settings during a block. They are named as in the environment."""
    changes: dict[Any, str] = {getattr(prefect.settings, name): value for name, value in settings.items()}
    return prefect.settings.temporary_settings(changes) if changes else nullcontext()


class BadParameters(InputError, ParameterTypeError):
    """A flow's arguments are of the wrong types."""


class _Served:
    """What our flows and tasks add to Prefect's: a call checks its arguments, and finds itself a server."""

    fn: Callable[..., Any]

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        parameters = inspect.signature(self.fn).parameters
        names = iter(parameters)

        def checked(name: str, value: Any) -> Any:
            return self._checked_argument(parameters[name], value) if name in parameters else value

        arguments = tuple(checked(next(names, ""), value) for value in arguments)
        options = {name: checked(name, value) for name, value in options.items()}
        with _some_server():
            try:
                return super().__call__(*arguments, **options)  # type: ignore[misc]
            except ParameterTypeError as error:
                raise BadParameters(str(error)) from None

    def _checked_argument(self, parameter: inspect.Parameter, value: Any) -> Any:
        """An argument as the function should get it. An address is refused where only a path will do."""
        if parameter.name == "server" and isinstance(value, str) and value:
            checked_url(value)  # before Prefect can record a key in it
        if takes_addresses(parameter.annotation):
            return checked_locations(value, parameter.name)
        return local(value, parameter.name) if takes_paths(parameter.annotation) else value

    def with_options(self, **options: Any) -> Any:
        """A copy with other options, of this same class. Prefect would give a plain flow or task."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(super().with_options(**options)))  # type: ignore[misc]
        return changed


class _ServedFlow(_Served, Flow):
    """A flow that gives its result even if its server is lost."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        call = partial(super().__call__, *arguments, **options)
        return call() if options.get("return_state") else outliving_the_server(call)

    @property
    def __signature__(self) -> inspect.Signature:
        """The signature from which Prefect makes a deployment's form."""
        return form_signature(inspect.signature(self.fn))

    def validate_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Tidy what the form gave. Check addresses here too, since a deployment's run does not pass `__call__`."""
        parameters = {name: without_stray_space(value) for name, value in parameters.items()}
        try:
            for name, parameter in inspect.signature(self.fn).parameters.items():
                self._checked_argument(parameter, parameters.get(name))
            return super().validate_parameters(parameters)
        except (InputError, ParameterTypeError) as error:
            log_refusal(error)
            raise

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """The parameters for the server to show, with `?` for each byte of a file's name that is not UTF-8."""
        shown = json.dumps(super().serialize_parameters(parameters), ensure_ascii=False, default=str)
        return json.loads(shown.encode(errors="replace"))


class _ServedTask(_Served, Task):
    def _checked_argument(self, parameter: inspect.Parameter, value: Any) -> Any:
        """Check an argument, and turn text into a `Path` where one is wanted. Prefect does that only for flows."""
        if takes_addresses(parameter.annotation):  # the task checks it, once Prefect has unquoted it
            return value
        value = super()._checked_argument(parameter, value)
        is_path = parameter.annotation in (Path, Path | None) and isinstance(value, str)
        return Path(value).expanduser().absolute() if is_path else value


def flow(**options: Any) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """The decorator for Reelcap's flows. `options` are Prefect's, and must include a name."""
    our_flows.add(options["name"])
    return lambda function: _ServedFlow(with_ending(function), flow_run_name=run_name, **options)


def task(**options: Any) -> Callable[[Callable[P, R]], Task[P, R]]:
    """The decorator for Reelcap's tasks. `options` are Prefect's, and must include a name."""
    our_tasks.add(options["name"])
    return lambda function: _ServedTask(function, **options)
