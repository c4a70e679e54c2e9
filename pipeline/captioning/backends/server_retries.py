"""When a request to a model's server is made again: after a passing fault, and until a limit by the minute lets it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from reelcap.pipeline.weights.retries import (
    LONGEST_WAIT_SECONDS,
    asked_seconds,
    is_busy_or_gone,
    last_error,
    log_wait,
    status_of,
)

if TYPE_CHECKING:
    import tenacity

TOO_MANY_REQUESTS = 429
MOST_FAULTS = 5
PATIENCE_SECONDS = 180
"""How long a request waits for a server's limit while no other gets through."""
_LONGEST_DOUBLED_SECONDS = 60
_RETRY_DELAY = re.compile(r'"retryDelay"\s*:\s*"(\d{1,9}(?:\.\d+)?)s"')
"""Gemini's wait, which is in the body and in no header."""
_LASTING_LIMIT = re.compile(r'"quotaId"\s*:\s*"\w*PerDay|"insufficient_quota"')
"""Gemini's limit by the day, though it asks for a wait of seconds there too, and the end of credit at OpenAI."""

Result = TypeVar("Result")


class Retries:
    """The retries of all the threads that call one server."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._calls_answered = 0

    def call(self, call: Callable[[], Result]) -> Result:
        """Make a call, and again after each failure for as long as there is hope."""
        import tenacity  # not above, since a GPU image may lack it

        faults = 0
        calls_answered = self._calls_answered
        waited_before = 0.0

        def is_hopeless(state: tenacity.RetryCallState) -> bool:
            nonlocal faults, calls_answered, waited_before
            if state.upcoming_sleep > LONGEST_WAIT_SECONDS:
                return True
            if status_of(last_error(state)) != TOO_MANY_REQUESTS:
                faults += 1
                return faults >= MOST_FAULTS
            if self._calls_answered != calls_answered:  # others have taken this call's turn
                calls_answered = self._calls_answered
                waited_before = state.idle_for
            return state.idle_for - waited_before >= PATIENCE_SECONDS

        result = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=is_hopeless,
            wait=_seconds_to_wait,
            before_sleep=lambda state: log_wait(self._url, state),
            reraise=True,
        )(call)
        self._calls_answered += 1
        return result


def _may_pass(error: BaseException) -> bool:
    return is_busy_or_gone(error) and not _LASTING_LIMIT.search(_body(error))


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    """As long as the server asks, and at least a time that doubles with each try."""
    error = last_error(state)
    delay = _RETRY_DELAY.search(_body(error))
    in_body = math.floor(float(delay[1])) + 1 if delay else 0  # it may have been rounded down
    doubled = min(2 ** (state.attempt_number - 1), _LONGEST_DOUBLED_SECONDS)
    return max(in_body, asked_seconds(error), doubled)


def _body(error: BaseException) -> str:
    """The text of the server's answer to a failed request; empty if there was none."""
    return getattr(getattr(error, "response", None), "text", "")
