"""Prefect servers that this process starts. Nothing here imports Prefect until it must, so that both start at once."""

import atexit
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from data.errors import InputError

START_SECONDS = 300
LOG = "server.log"


class Server:
    """A server's process, which ends with this one however that ends. Requests wait until it is up."""

    def __init__(self, listener: socket.socket, home: Path, mode: str, settings: Mapping[str, str]) -> None:
        self.log = home / LOG
        self.settings = {**settings, "PREFECT_API_URL": f"http://127.0.0.1:{listener.getsockname()[1]}/api"}
        """What a client needs."""
        self.environment = {**self.settings, "PREFECT_HOME": str(home)}
        """The same, for a process that should use no Prefect folder or profile of the user's."""
        bypassed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        os.environ["no_proxy"] = ",".join(filter(None, [bypassed, "127.0.0.1"]))
        environment = os.environ | self.environment
        if mode == "temporary":
            environment.pop("PREFECT_API_DATABASE_CONNECTION_URL", None)
            environment["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = f"sqlite+aiosqlite:///{home}/prefect.db"
            environment["PREFECT_SERVER_API_AUTH_STRING"] = settings["PREFECT_API_AUTH_STRING"]
        with listener, self.log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "flows.server.process", str(listener.fileno()), mode],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=home,
                env=environment,
                pass_fds=[listener.fileno()],
                process_group=0,  # Ctrl-C is for the flow, which still has to report that it ended
            )

    def close(self) -> None:
        with self._process:
            self._process.kill()


_starting = threading.Lock()


def embedded_server() -> Server:
    """This process's own, with no UI and no history. It starts at the first call and stays until the process exits."""
    with _starting:
        return _embedded_server()


@cache
def _embedded_server() -> Server:
    home = Path(tempfile.mkdtemp(prefix="reelcap-prefect-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    settings = {
        "PREFECT_API_AUTH_STRING": f"reelcap:{secrets.token_hex(16)}",  # other users can reach loopback too
        "PREFECT_SERVER_UI_ENABLED": "false",
        "PREFECT_LOGGING_TO_API_ENABLED": "false",
    }
    server = Server(socket.create_server(("127.0.0.1", 0)), home, "temporary", settings)
    atexit.register(server.close)  # which comes after Prefect has sent its last events
    return server


@contextmanager
def server_with_ui(home: Path, port: int) -> Iterator[Server]:
    """A server on loopback that keeps its history in `home` and runs schedules. The environment is pointed at it."""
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
    with closing(Server(listener, home, "lasting", {})) as server:
        os.environ.update(server.environment)
        yield server


def require_server(ours: Server | None) -> None:
    """Wait for a server of ours to start; refuse somebody else's if it does not answer."""
    import httpx
    from prefect.client.orchestration import get_client

    try:
        client = get_client(sync_client=True, httpx_settings={"timeout": START_SECONDS if ours else 15})
    except ValueError as error:
        if "proxy" not in str(error):
            raise
        raise InputError(
            "The proxy in ALL_PROXY or HTTP(S)_PROXY must start with http://, https:// or socks5://."
        ) from None
    with client:
        try:
            client.api_version()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            if ours:
                last_words = "\n".join(ours.log.read_text(errors="replace").splitlines()[-3:])
                raise InputError(f"Prefect's server did not start.\n{last_words}") from None
            cause = f"status {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else error
            raise InputError(
                f"PREFECT_API_URL: no Prefect API answers at {os.environ['PREFECT_API_URL']} ({cause}). Start that "
                "server, correct the address (it ends in /api) or PREFECT_API_AUTH_STRING, or unset the variable."
            ) from None
