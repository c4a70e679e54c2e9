"""Requests to a server with OpenAI's interface. They go to its address alone, and carry no key but its own."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx

from reelcap.data.errors import InputError
from reelcap.pipeline.captioning.backends.answer_markup import printable
from reelcap.pipeline.captioning.backends.server_retries import Retries
from reelcap.pipeline.weights.retries import retry_request

KEY_VARIABLE = "REELCAP_SERVER_KEY"
CONNECT_SECONDS = 10.0
_BAD_KEY = re.compile(r"(?i)api.key|authorization header")
"""How Gemini tells of a wrong or missing key, with the status 400."""

Result = TypeVar("Result")


class ServerError(Exception):
    """A request that failed after its retries. The message is the server's own, without the key."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_about_key(self) -> bool:
        return self.status in (401, 403) or (self.status == 400 and bool(_BAD_KEY.search(str(self))))


def checked_url(url: str) -> str:
    """The address at which the server's interface begins, from what the user typed.

    No refusal repeats the address, which may hold a key.
    """
    try:
        parts = httpx.URL(url.strip())
    except (httpx.InvalidURL, UnicodeError):
        parts = httpx.URL()
    if parts.userinfo or parts.query or parts.fragment:
        raise InputError(f"--server: give the address with no password and no query. A key goes in {KEY_VARIABLE}.")
    if parts.scheme not in ("http", "https") or not parts.host or (parts.port or 0) > 65535:
        raise InputError("--server: give an address such as http://127.0.0.1:8000/v1.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return str(parts.copy_with(path=path or "/v1"))


class ServerClient:
    """A client of one server. Several threads may use it at once."""

    def __init__(self, url: str, timeout_seconds: float) -> None:
        self.url = url
        self._retries = Retries(url)
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds characters that no key has. Set it again.")
        try:
            self._http = httpx.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                timeout=httpx.Timeout(timeout_seconds, connect=CONNECT_SECONDS),
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
                follow_redirects=False,
                trust_env=url.startswith("https:"),  # a proxy could read plain HTTP, with its frames and its key
            )
        except (ValueError, OSError) as error:  # not repeated, since a proxy's address may hold a password
            raise InputError(
                f"{url}: check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE ({type(error).__name__})."
            ) from None

    def models(self) -> list[dict[str, Any]]:
        """The models that the server lists, each with its `id`; none if it has no such list."""
        try:
            with self._as_server_errors():
                listed = _json(retry_request(lambda: self._http.get("models").raise_for_status(), self.url)).get("data")
        except ServerError as error:
            if error.status in (0, 401) or (error.status == 400 and error.is_about_key):
                raise self.fatal_error(error) from None
            return []
        if not isinstance(listed, list):
            return []
        return [model for model in listed if isinstance(model, dict) and "id" in model]

    def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        """Ask for a chat completion, and give the first choice of the reply. Call this within `with_retries`."""
        match _json(self._http.post("chat/completions", json=request).raise_for_status()):
            case {"choices": [{"message": dict()} as choice, *_]}:
                return choice
            case other:
                raise ServerError(f"the reply is no chat completion: {self._shown(_message(other))}", 200)

    def with_retries(self, call: Callable[[], Result]) -> Result:
        """Make a call that uses `complete`, again while the server is busy or gone. A failure is a `ServerError`."""
        with self._as_server_errors():
            return self._retries.call(call)

    def fatal_error(self, error: ServerError, advice: str = "") -> InputError:
        """The error with which a failed request ends the run. If the key was refused, its advice is about that."""
        if error.is_about_key:
            advice = f"Check the key in {KEY_VARIABLE}." if self._key else f"Put its key in {KEY_VARIABLE}."
        return InputError(f"{self.url}: {str(error).rstrip('.')}. {advice}".rstrip())

    @contextmanager
    def _as_server_errors(self) -> Iterator[None]:
        """Turn a request that fails within the block into a `ServerError`."""
        try:
            yield
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            moved = error.response.headers.get("Location")
            said = f"it points to {moved}, where nothing is sent" if moved else _message(_json(error.response))
            raise ServerError(f"the server answers {status}: {self._shown(said)}", status) from None
        except httpx.HTTPError as error:
            cause = "it takes too long" if isinstance(error, httpx.ReadTimeout) else str(error)
            raise ServerError(f"the server does not answer ({self._shown(cause)})") from None

    def _shown(self, text: str) -> str:
        """The server's text as a message may show it: short, on one line, and without the key."""
        if self._key:
            text = text.replace(self._key, "[key]")
        return " ".join(printable(text).split())[:400]


def _json(response: httpx.Response) -> dict[str, Any]:
    """The JSON object in a response, which Gemini puts in a list if it is an error. Another body is its `message`."""
    try:
        body = response.json()
        return {**(body[0] if isinstance(body, list) and len(body) == 1 else body)}
    except (ValueError, TypeError):
        return {"message": response.text or response.reason_phrase}


def _message(reply: dict[str, Any]) -> str:
    """The text of an error in a reply, wherever this kind of server puts it."""
    said = reply.get("error") or reply.get("message") or reply.get("detail") or reply
    return _message(said) if isinstance(said, dict) and said is not reply else str(said)
