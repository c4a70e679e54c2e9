"""A run's log in the Prefect UI: the pipeline's notices, in the words of the form, and without Prefect's noise."""

import logging
import re

from prefect import get_run_logger
from prefect.context import FlowRunContext
from prefect.exceptions import FailedRun, ParameterTypeError
from prefect.settings import get_current_settings

from reelcap.data.errors import InputError

_PARAMETERS = {"set": "overrides", "plugin": "plugins", "window": "window_seconds"}
"""Options whose parameter has another name."""
_OPTION = re.compile(
    r"`[^`]*`|(?<![^\s(])--([a-z][a-z-]*)(?![\w/=-]|\.\w)"
    r"( DIR\b| FILE(?:\.py)?\b| (?=\S+=|(?:extract|train|predict)\b))?"
)
_ROUTINE = re.compile(r"Finished in state (Completed|Cached)\(")
_STOPPED = re.compile(r"(Crash detected! |Finished in state Crashed\(.)Execution was aborted by a termination signal")
_REFUSED = re.compile(r"(?s)Finished in state Failed\(.*\b(InputError|Unreadable|DownloadError|DamagedShard): ")

our_flows, our_tasks = set[str](), set[str]()
"""By name. The logs of a user's own flows and tasks are left as they are."""


def watched() -> bool:
    """Nothing is shown outside a run, or for an embedded server, which has no UI."""
    return FlowRunContext.get() is not None and get_current_settings().server.ui.enabled


def is_deployed() -> bool:
    return bool((run := FlowRunContext.get()) and run.flow_run and run.flow_run.deployment_id)


def to_run_log(message: str, level: int = logging.INFO) -> None:
    if watched():
        get_run_logger().log(level, "%s", in_form_words(message))


def in_form_words(message: str) -> str:
    """For a deployment's run, with its parameters in place of the command's options. Commands in backticks stay."""
    run = FlowRunContext.get()
    if not (run and is_deployed()):
        return message

    def parameter(found: re.Match[str]) -> str:
        name = _PARAMETERS.get(found[1], (found[1] or "").replace("-", "_"))
        return f"`{name}`{': ' * (found[2] == ' ')}" if name in (run.parameters or ()) else found[0]

    return _OPTION.sub(parameter, message)


class RunLog(logging.Handler):
    """Copies the pipeline's notices to the run's log."""

    def emit(self, record: logging.LogRecord) -> None:
        to_run_log(record.getMessage(), record.levelno)


def worth_logging(record: logging.LogRecord) -> bool:
    """A filter on Prefect's own lines. Bad input is told once, by the flow's last state, and needs no traceback."""
    task, flow, message = getattr(record, "task_name", None), getattr(record, "flow_name", None), record.getMessage()
    is_ours = task in our_tasks if task else flow in our_flows
    if record.exc_info and isinstance(record.exc_info[1], InputError | ParameterTypeError | FailedRun):
        return not (is_ours or message.startswith("Engine execution exited"))  # a repeat, which names no flow
    if not is_ours:
        return True
    if message.startswith("Finished in state Running("):  # a cancelled run's, whose state the worker sets later
        return False
    if message.startswith("View at ") and not get_current_settings().server.ui.enabled:
        return False
    return not (task and any(line.match(message) for line in (_ROUTINE, _STOPPED, _REFUSED)))
