"""When a request is made again. The hub's client resumes a transfer and waits out its 429s; tenacity does the rest."""

from collections.abc import Callable
from typing import Any, TypeVar

from reelcap.pipeline.log import log

ATTEMPTS = 6
LONGEST_WAIT_SECONDS = 600
_SERVER_FAULTS = (500, 502, 503, 504)
_BUSY = (408, 429, *_SERVER_FAULTS)
# By name, since the hub's client has them from httpx in some versions and from httpx2 in others.
_DROPPED = ("ReadError", "RemoteProtocolError")

Result = TypeVar("Result")


def retry_request(request: Callable[[], Result], subject: str) -> Result:
    """Make a first request, again while the server is busy or drops it. It fails at once if there is no server."""

    def may_pass(error: BaseException) -> bool:
        return status_of(error) in _BUSY or type(error).__name__ in _DROPPED

    return _retrying(may_pass, subject)(request)


def retry_transfer(transfer: Callable[[], Result], subject: str) -> Result:
    """Run a download, again after a fault of the server's. The hub's client itself resumes one that breaks off."""
    return _retrying(lambda error: status_of(error) in _SERVER_FAULTS, subject)(transfer)


def is_busy_or_gone(error: BaseException) -> bool:
    """Whether to call a server again that has answered before. One that is gone may only be restarting."""
    lost = (*_DROPPED, "ConnectError", "ConnectTimeout", "WriteError")
    return status_of(error) in _BUSY or type(error).__name__ in lost


def status_of(error: BaseException) -> int:
    """The HTTP status of a failed request; 0 if no server answered."""
    return getattr(_response(error), "status_code", 0)


def cause_of(error: BaseException) -> str:
    """Why a request failed, in a few words."""
    if status := status_of(error):
        cause = f"the server answers {status} {_response(error).reason_phrase}".strip()
        if seconds := asked_seconds(error):
            cause += f", and asks for a wait of {seconds:,} s"
        return cause
    if type(error).__name__ == "OfflineModeIsEnabled":
        return "HF_HUB_OFFLINE is set"
    reason = str(getattr(error, "reason", None) or error)
    return reason.strip().partition("\n")[0] or type(error).__name__


def _retrying(may_pass: Callable[[BaseException], bool], subject: str) -> Any:
    """A function that calls its argument, and again after an error that `may_pass`. It logs each wait."""
    import tenacity  # not above, since a GPU image that downloads nothing may lack it

    def is_worth_waiting(error: BaseException) -> bool:
        return may_pass(error) and asked_seconds(error) <= LONGEST_WAIT_SECONDS

    def wait(state: tenacity.RetryCallState) -> float:
        return max(asked_seconds(last_error(state)), tenacity.wait_exponential()(state))

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_worth_waiting),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=wait,
        before_sleep=lambda state: log_wait(subject, state),
        reraise=True,
    )


def log_wait(subject: str, state: Any) -> None:
    """Say why tenacity is about to wait, and for how long."""
    cause = cause_of(last_error(state)).rstrip(".")
    log.warning(f"{subject}: {cause}. Trying again in {state.upcoming_sleep:g} s.")


def asked_seconds(error: BaseException) -> int:
    """How long a busy server asks us to wait, in Retry-After or the hub's own RateLimit; 0 if it does not say."""
    from huggingface_hub.utils import parse_ratelimit_headers

    if status_of(error) not in _BUSY:
        return 0
    headers = _response(error).headers
    retry_after = headers.get("Retry-After", "").strip()
    if retry_after.isdecimal():
        return int(retry_after)
    limit = parse_ratelimit_headers(headers)
    return limit.reset_in_seconds if limit and not limit.remaining else 0


def _response(error: BaseException) -> Any:
    """The server's answer to a failed request; None if there was none."""
    return getattr(error, "response", None)


def last_error(state: Any) -> BaseException:
    """The error of the attempt that tenacity has just made."""
    return state.outcome.exception()
