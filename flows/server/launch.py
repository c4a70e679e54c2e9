"""The Prefect server that a command's flows report to. Enter these contexts before importing Prefect."""

import gc
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from data.errors import InputError

START_SECONDS = 300
LOG = "server.log"
_QUIET = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL", "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL"}


@contextmanager
def prefect_server() -> Iterator[None]:
    """`PREFECT_API_URL` if it is set, else an embedded server that this process has to itself."""
    os.environ.update(_QUIET | dict(os.environ))
    with nullcontext() if os.environ.get("PREFECT_API_URL") else _embedded_server():
        _import_prefect()
        require_server()
        try:
            yield
        finally:
            from prefect.events.worker import EventsWorker

            EventsWorker.drain_all()  # Prefect would do this at exit, when an embedded server has gone


@contextmanager
def server_with_ui(home: Path, port: int) -> Iterator[None]:
    """A server on loopback that keeps its history in `home`, and runs schedules."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port} ({os.strerror(error.errno or 0)}). Give another --port, or set "
            f"PREFECT_API_URL=http://127.0.0.1:{port}/api if that is a Prefect server."
        ) from None
    port = listener.getsockname()[1]
    settings = {
        "PREFECT_SERVER_UI_API_URL": "/api",  # so that the UI works through a tunnel with another port
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),  # the default is inside the installation
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"http://127.0.0.1:{port}",  # the default lets any web page start runs
    }
    os.environ.update(settings | dict(os.environ))
    home.mkdir(parents=True, exist_ok=True)
    with _server(listener, home, "lasting"):
        yield


def require_server() -> None:
    """Wait for a server of ours to start; refuse somebody else's if it does not answer."""
    import httpx
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True, httpx_settings={"timeout": START_SECONDS if _own_log else 15}) as client:
        try:
            client.api_version()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            if _own_log:
                last_words = "\n".join(_own_log.read_text(errors="replace").splitlines()[-3:])
                raise InputError(f"Prefect's server did not start.\n{last_words}") from None
            cause = f"status {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else error
            raise InputError(
                f"PREFECT_API_URL: no Prefect API answers at {os.environ['PREFECT_API_URL']} ({cause}). Start that "
                "server, correct the address (it ends in /api) or PREFECT_API_AUTH_STRING, or unset the variable."
            ) from None


_own_log: Path | None = None
"""The log of the server that this process started, if it did."""


@contextmanager
def _embedded_server() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="reelcap-prefect-", ignore_cleanup_errors=True) as home:
        password = f"reelcap:{secrets.token_hex(16)}"  # other users of the machine can reach loopback too
        os.environ.pop("PREFECT_API_DATABASE_CONNECTION_URL", None)
        os.environ.update(
            PREFECT_SERVER_DATABASE_CONNECTION_URL=f"sqlite+aiosqlite:///{home}/prefect.db",
            PREFECT_SERVER_API_AUTH_STRING=password,
            PREFECT_API_AUTH_STRING=password,
            PREFECT_SERVER_UI_ENABLED="false",
            PREFECT_LOGGING_TO_API_ENABLED="false",
        )
        with _server(socket.create_server(("127.0.0.1", 0)), Path(home), "temporary"):
            yield


@contextmanager
def _server(listener: socket.socket, home: Path, mode: str) -> Iterator[None]:
    """The socket is listening already, so requests simply wait until the server is up."""
    global _own_log
    _own_log = home / LOG
    os.environ.update(
        PREFECT_HOME=str(home),
        PREFECT_API_URL=f"http://127.0.0.1:{listener.getsockname()[1]}/api",
        no_proxy=",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"])),
    )
    with listener, _own_log.open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "flows.server.process", str(listener.fileno()), mode],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=home,
            pass_fds=[listener.fileno()],
            process_group=0,  # Ctrl-C is for the flow, which still has to report that it ended
        )
    with process:
        try:
            yield
        finally:
            process.kill()


def _import_prefect() -> None:
    """While an embedded server starts, and with no collecting of garbage, which would take a fifth of the time."""
    gc.disable()
    import prefect.flow_engine
    import prefect.task_engine  # noqa: F401

    gc.freeze()
    gc.enable()
