"""How a flow ends. Its result is the caller's even if there is no longer a server to tell of it."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar, cast

import httpx
from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext
from prefect.exceptions import Abort, Pause, TerminationSignal
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings
from prefect.states import Failed
from prefect.utilities import engine

from reelcap.data.errors import InputError
from reelcap.flows.display.outbox import PATIENCE_SECONDS, outbox
from reelcap.flows.display.run_log import in_form_words, is_deployed
from reelcap.flows.server.pausing import PAUSED, stopping_on_pause
from reelcap.pipeline.log import log
from reelcap.pipeline.storage.in_use import holding
from reelcap.pipeline.training.held_signals import StandingHandler

P = ParamSpec("P")
R = TypeVar("R")
LAST_ARTIFACTS_SECONDS = 10.0
_HOW_TO_RESUME = (
    "Stopped. The cache keeps the finished videos, the finished stages and training's last checkpoint. "
    "To resume, start the same run again, without --redo."
)

_outcomes: ContextVar[list[tuple[Any, Exception | None]] | None] = ContextVar("outcomes", default=None)
"""Where a flow that is called in this process leaves its result or its error, in case the server is lost. It is None
in a deployment's run, whose result only the server wants."""


def keep_cancelling_possible() -> None:
    """Have Prefect install a handler of SIGTERM that stays in place while training holds that signal back.

    Prefect takes SIGTERM for a cancellation only while its own handler is installed, and otherwise for a crash.
    """
    if not engine.is_prefect_sigterm_handler_installed():
        engine._prefect_sigterm_handler = StandingHandler(engine._prefect_sigterm_handler)  # type: ignore[assignment]


def with_ending(function: Callable[P, R]) -> Callable[P, R]:
    """Wrap a flow's function, so that it holds what it uses of the cache, and ends with its artifacts sent."""

    @functools.wraps(function)
    def run(*arguments: P.args, **options: P.kwargs) -> R:
        # Ray is sent this closure with all that it names, and the outbox cannot be sent.
        return _run_to_end(functools.partial(function, *arguments, **options))

    return run


def _run_to_end(work: Callable[[], R]) -> R:
    """Do a flow's work. If it is stopped, say how to resume; if a deployment's input is bad, fail with one message."""
    outbox.warned = False
    outbox.lost = False
    try:
        with stopping_on_pause(), holding():
            result = work()
    except Pause:
        log.info(PAUSED)
        outbox.wait(LAST_ARTIFACTS_SECONDS)
        raise
    except (TerminationSignal, KeyboardInterrupt):
        outbox.warned = True  # the server is well, and this process is being closed
        log.warning(_HOW_TO_RESUME)
        outbox.wait(LAST_ARTIFACTS_SECONDS)
        raise
    except Exception as error:
        _end(None, error)
        if isinstance(error, InputError) and is_deployed():
            return cast(R, Failed(message=in_form_words(str(error))))  # which spares the log Prefect's tracebacks
        raise
    _end(result, None)
    return result


def _end(result: object, error: Exception | None) -> None:
    """Keep a flow's outcome for its caller, and wait for its last artifacts. If the server is lost, abort the run."""
    outcomes = _outcomes.get()
    if outcomes is not None and FlowRunContext.get():
        outcomes.append((result, error))
        if not _server_answers():
            raise Abort  # or Prefect would spend minutes trying to report the end
    outbox.wait(LAST_ARTIFACTS_SECONDS)


def _server_answers() -> bool:
    """Whether the server passes one check of its health, with no retry."""
    with (
        temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}),
        get_client(sync_client=True, httpx_settings={"timeout": PATIENCE_SECONDS}) as client,
    ):
        return client.api_healthcheck() is None


def outliving_the_server(call: Callable[[], R]) -> R:
    """Call a flow, and give its result or raise its error even if the server was lost before the flow ended."""
    outcomes: list[tuple[Any, Exception | None]] = []
    token = _outcomes.set(outcomes)
    try:
        return call()
    except (Abort, httpx.HTTPError):
        if not outcomes:
            raise
    finally:
        _outcomes.reset(token)
    outbox.lost = True
    outbox.warn()
    result, error = outcomes[-1]
    if error:
        raise error
    return result
