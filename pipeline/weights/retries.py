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
    """For the request before a transfer. It fails at once, with the cause, if the server cannot be reached."""
    return _retrying(lambda error: status_of(error) in _BUSY or type(error).__name__ in _DROPPED, subject)(request)


def retry_transfer(transfer: Callable[[], Result], subject: str) -> Result:
    return _retrying(lambda error: status_of(error) in _SERVER_FAULTS, subject)(transfer)


def retry_call(call: Callable[[], Result], subject: str) -> Result:
    """For a server that has answered before, and so may only be restarting."""
    lost = (*_DROPPED, "ConnectError", "ConnectTimeout", "WriteError")
    return _retrying(lambda error: status_of(error) in _BUSY or type(error).__name__ in lost, subject, 5)(call)


def status_of(error: BaseException) -> int:
    """The HTTP status; 0 if no server answered."""
    return getattr(getattr(error, "response", None), "status_code", 0)


def cause_of(error: BaseException) -> str:
    """In a few words."""
    if status := status_of(error):
        answer = f"the server answers {status} {_response(error).reason_phrase}".strip()
        return answer + (f", and asks for a wait of {seconds:,} s" if (seconds := _asked_seconds(error)) else "")
    if type(error).__name__ == "OfflineModeIsEnabled":
        return "HF_HUB_OFFLINE is set"
    return str(getattr(error, "reason", None) or error).strip().partition("\n")[0] or type(error).__name__


def _retrying(is_passing: Callable[[BaseException], bool], subject: str, attempts: int = 0) -> Any:
    import tenacity  # not above, since a GPU image that downloads nothing may lack it

    def wait(state: tenacity.RetryCallState) -> float:
        return max(_asked_seconds(_error(state)), tenacity.wait_exponential()(state))

    def tell(state: tenacity.RetryCallState) -> None:
        log.warning(f"{subject}: {cause_of(_error(state)).rstrip('.')}. Trying again in {state.upcoming_sleep:g} s.")

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(
            lambda error: is_passing(error) and _asked_seconds(error) <= LONGEST_WAIT_SECONDS
        ),
        stop=tenacity.stop_after_attempt(attempts or ATTEMPTS),
        wait=wait,
        before_sleep=tell,
        reraise=True,
    )


def _asked_seconds(error: BaseException) -> int:
    """From Retry-After, or the hub's own RateLimit."""
    from huggingface_hub.utils import parse_ratelimit_headers

    if status_of(error) not in _BUSY:
        return 0
    headers = _response(error).headers
    if (seconds := headers.get("Retry-After", "").strip()).isdecimal():
        return int(seconds)
    limit = parse_ratelimit_headers(headers)
    return limit.reset_in_seconds if limit and not limit.remaining else 0


def _response(error: Any) -> Any:
    return error.response


def _error(state: Any) -> BaseException:
    error = state.outcome and state.outcome.exception()
    assert error
    return error
