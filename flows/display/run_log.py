"""A run's log in the Prefect UI: the pipeline's notices, in the words of the form, and without Prefect's noise."""

import logging
from collections.abc import Container
from typing import get_args

from prefect import get_run_logger
from prefect.context import FlowRunContext
from prefect.exceptions import FailedRun, ParameterTypeError
from prefect.runtime import flow_run
from prefect.settings import get_current_settings

from reelcap.data.errors import InputError
from reelcap.data.mirrors import with_addresses
from reelcap.pipeline.storage.sealed import Redo

_PARAMETER_OF = {"--set": "overrides", "--plugin": "plugins", "--window": "window_seconds"}
"""The options whose parameter has another name."""
_PLACEHOLDERS = ("DIR", "FILE", "FILE.py")
_PUNCTUATION = "().,:;"

our_flows: set[str] = set()
our_tasks: set[str] = set()
"""The names of Reelcap's own flows and tasks. The logs of a user's own are left as they are."""


def watched() -> bool:
    """Whether this code is in a flow run that has a UI to show things in. An embedded server has none."""
    return FlowRunContext.get() is not None and get_current_settings().server.ui.enabled


def is_deployed() -> bool:
    """Whether this code is in a flow run that a deployment started."""
    run = FlowRunContext.get()
    return bool(run and run.flow_run and run.flow_run.deployment_id)


def to_run_log(message: str, level: int = logging.INFO) -> None:
    """Add a line to the run's log in the UI, if there is one."""
    if watched():
        get_run_logger().log(level, "%s", in_form_words(with_addresses(message)))


def log_refusal(error: Exception) -> None:
    """Say in the log of a deployment's run why its parameters were refused. Prefect's own line reaches no run's log."""
    if flow_run.id and not FlowRunContext.get():
        about_run = {"flow_run_id": flow_run.id, "flow_run_name": flow_run.name, "flow_name": flow_run.flow_name}
        logging.getLogger("prefect.flow_runs").error("%s", error, extra=about_run)


def in_form_words(message: str) -> str:
    """A message as a deployment's user should read it: with the form's parameters in place of the command's options.

    Commands in backticks stay as they are, and so does every message outside a deployment's run.
    """
    run = FlowRunContext.get()
    if not (run and is_deployed()):
        return message
    pieces = message.split("`")
    for outside_backticks in range(0, len(pieces), 2):
        lines = pieces[outside_backticks].split("\n")
        pieces[outside_backticks] = "\n".join(_with_parameters(line, run.parameters or ()) for line in lines)
    return "`".join(pieces)


def _with_parameters(line: str, parameters: Container[str]) -> str:
    """A line in which each word that is an option has become that option's parameter, if the flow has it."""
    said = []
    words = line.split(" ")
    while words:
        word = words.pop(0)
        option = word.strip(_PUNCTUATION)
        parameter = _PARAMETER_OF.get(option, option.removeprefix("--").replace("-", "_"))
        if option.startswith("--") and parameter in parameters:
            argument = words[0].rstrip(_PUNCTUATION) if words and word.endswith(option) else ""
            word = word.replace(option, f"`{parameter}`")
            if argument in _PLACEHOLDERS:  # "--videos DIR." becomes "`videos`."
                word += words.pop(0).removeprefix(argument)
            elif "=" in argument or argument in get_args(Redo):  # "--set steps=3" becomes "`overrides`: steps=3"
                word += ":"
        said.append(word)
    return " ".join(said)


class RunLog(logging.Handler):
    """Copies the pipeline's notices to the run's log."""

    def emit(self, record: logging.LogRecord) -> None:
        to_run_log(record.getMessage(), record.levelno)


def failure_as_error(record: logging.LogRecord) -> bool:
    """A filter that makes an error of the line with the reason for a flow's failure, which Prefect logs as INFO."""
    if getattr(record, "flow_name", None) in our_flows and record.getMessage().startswith("Finished in state Failed("):
        record.levelno = logging.ERROR
        record.levelname = "ERROR"
    return True


def worth_logging(record: logging.LogRecord) -> bool:
    """Whether to keep one of Prefect's own log lines. Those that repeat another, or that mislead, are dropped."""
    task = getattr(record, "task_name", None)
    is_ours = task in our_tasks if task else getattr(record, "flow_name", None) in our_flows
    message = record.getMessage()
    if record.exc_info and isinstance(record.exc_info[1], InputError | ParameterTypeError | FailedRun):
        # Bad input is told once, by the flow's last state, and needs no traceback. The engine's repeat names no flow.
        return not (is_ours or message.startswith("Engine execution exited"))
    if not is_ours:
        return True
    if task:  # a task that fails or crashes has a line of its own for that, and a flow that is stopped says so itself
        return not message.startswith(("Finished in state ", "Crash detected! Execution was aborted by a termination"))
    if message.startswith("View at "):
        return get_current_settings().server.ui.enabled
    return not message.startswith("Finished in state Running(")  # a cancelled run's, whose state the worker sets later
