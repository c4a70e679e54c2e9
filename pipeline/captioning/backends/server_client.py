"""Requests to a server with OpenAI's interface. They go to its address alone, and carry no key but its own."""

import os
from typing import Any

import httpx

from reelcap.data.errors import InputError
from reelcap.pipeline.weights.retries import retry_call, retry_request

KEY_VARIABLE = "REELCAP_SERVER_KEY"
CONNECT_SECONDS = 10.0


class ServerError(Exception):
    """A request that failed after its retries. The message is the server's own, without the key."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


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
            listed = self._request("GET", "models").get("data")
        except ServerError as error:
            if error.status in (0, 401):
                raise self.fatal_error(error) from None
            return []
        if not isinstance(listed, list):
            return []
        return [model for model in listed if isinstance(model, dict) and "id" in model]

    def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        """Ask for a chat completion, and give the first choice of the reply."""
        match self._request("POST", "chat/completions", request):
            case {"choices": [{"message": dict()} as choice, *_]}:
                return choice
            case other:
                raise ServerError(f"the reply is no chat completion: {self._shown(_message(other))}", 200)

    def fatal_error(self, error: Exception, advice: str = "") -> InputError:
        """The error with which a failed request ends the run. If the key was refused, its advice is about that."""
        if getattr(error, "status", None) in (401, 403):
            advice = f"Check the key in {KEY_VARIABLE}." if self._key else f"Put its key in {KEY_VARIABLE}."
        return InputError(f"{self.url}: {str(error).rstrip('.')}. {advice}".rstrip())

    def _request(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        """The JSON of the server's reply, after any retries. A failure is a `ServerError`."""
        retry = retry_call if body else retry_request
        try:
            response = retry(lambda: self._http.request(method, path, json=body).raise_for_status(), self.url)
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            moved = error.response.headers.get("Location")
            said = f"it points to {moved}, where nothing is sent" if moved else _message(_json(error.response))
            raise ServerError(f"the server answers {status}: {self._shown(said)}", status) from None
        except httpx.HTTPError as error:
            cause = "it takes too long" if isinstance(error, httpx.ReadTimeout) else str(error)
            raise ServerError(f"the server does not answer ({self._shown(cause)})") from None
        return _json(response)

    def _shown(self, text: str) -> str:
        """The server's text as a message may show it: short, on one line, and without the key."""
        if self._key:
            text = text.replace(self._key, "[key]")
        return " ".join(text.split())[:400]


def _json(response: httpx.Response) -> dict[str, Any]:
    """The JSON object in a response. Any other body is given as the object's `message`."""
    try:
        return {**response.json()}
    except (ValueError, TypeError):
        return {"message": response.text or response.reason_phrase}


def _message(reply: dict[str, Any]) -> str:
    """The text of an error in a reply, wherever this kind of server puts it."""
    said = reply.get("error") or reply.get("message") or reply.get("detail") or reply
    return _message(said) if isinstance(said, dict) and said is not reply else str(said)
