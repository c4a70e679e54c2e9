"""Prefect servers that this process starts. Nothing here imports Prefect until it must, so that both start at once."""

import atexit
import errno
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.flows.server.access import (
    EVERY_ADDRESS,
    LOOPBACK,
    SERVER_MODULE,
    bypass_proxy,
    kept_password,
    make_private,
    network_addresses,
    password_file,
)

START_SECONDS = 300
LOG = "server.log"
_GONE = b"HTTP/1.1 500 The server has ended\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Server:
    """A server's process, which ends with this one however that ends. Requests wait until it is up."""

    def __init__(
        self, listener: socket.socket, home: Path, mode: str, password: str, settings: Mapping[str, str]
    ) -> None:
        """Start a server on this socket, with its files in `home`. `mode` is "temporary" or "lasting".

        Other users can reach loopback too, so there is always a password. `home` must be closed to them.
        """
        host, port = _reached_at(listener)
        self.host = host
        self.log = home / LOG
        self.password_file = password_file(home, port)
        self.settings = {
            **settings,
            "PREFECT_API_URL": f"http://{host}:{port}/api",
            "PREFECT_API_AUTH_STRING": password,
        }
        """The Prefect settings that a client of this server needs."""
        self.environment = {**self.settings, "PREFECT_HOME": str(home)}
        """The variables for a client process that should use no Prefect folder or profile of the user's."""
        bypass_proxy(host)
        environment = os.environ | self.environment | {"PREFECT_SERVER_API_AUTH_STRING": password}
        if mode == "temporary":
            environment.pop("PREFECT_API_DATABASE_CONNECTION_URL", None)
            environment["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = f"sqlite+aiosqlite:///{home}/prefect.db"
        self.log.touch()
        for file in [self.log, *home.glob("prefect.db*")]:
            file.chmod(0o600)
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", SERVER_MODULE, str(listener.fileno()), mode],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=home,
                env=environment,
                umask=0o077,
                pass_fds=[listener.fileno()],
                process_group=0,  # Ctrl-C is for the flow, which still has to report that it ended
            )
        self._closed = False
        threading.Thread(target=self._keep_port, args=[listener], daemon=True).start()

    def _keep_port(self, listener: socket.socket) -> None:
        """If the server dies, hold its port and answer every request with an error, until `close`.

        Otherwise another user could listen in its place, read the password and hand `serve` a run.
        """
        self._process.wait()
        with listener:
            listener.settimeout(1)
            while not self._closed:
                with suppress(OSError), listener.accept()[0] as client:
                    client.settimeout(1)
                    client.recv(65536)
                    client.sendall(_GONE)

    def close(self) -> None:
        self._closed = True
        with self._process:
            self._process.kill()


def _reached_at(listener: socket.socket) -> tuple[str, int]:
    """The address and port to give to clients. For a listener on every address, one that other machines can use."""
    host, port = listener.getsockname()
    if host == EVERY_ADDRESS:
        host = next(iter(network_addresses()), LOOPBACK)
    return host, port


_starting = threading.Lock()


def embedded_server() -> Server:
    """This process's own server, with no UI and no history. It starts at the first call and stays until the exit."""
    with _starting:
        return _embedded_server()


@cache
def _embedded_server() -> Server:
    """Start a server in a temporary folder. Both go when this process exits."""
    home = Path(tempfile.mkdtemp(prefix="reelcap-prefect-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    settings = {"PREFECT_SERVER_UI_ENABLED": "false", "PREFECT_LOGGING_TO_API_ENABLED": "false"}
    listener = socket.create_server((LOOPBACK, 0))
    server = Server(listener, home, "temporary", f"reelcap:{secrets.token_hex(16)}", settings)
    atexit.register(server.close)  # which comes after Prefect has sent its last events
    return server


@contextmanager
def server_with_ui(home: Path, port: int, host: str = LOOPBACK) -> Iterator[Server]:
    """A server that keeps its history in `home` and runs schedules. The environment is pointed at it."""
    if not make_private(home):
        raise InputError(
            f"{home}: cannot be closed to other users, and would hold the server's password and database. "
            "Set PREFECT_HOME to a folder of your own."
        )
    listener = _listen(host, port)
    host, port = _reached_at(listener)
    settings = {
        "PREFECT_UI_URL": f"http://{host}:{port}/v2",  # Prefect's links would lead to its old UI
        "PREFECT_SERVER_UI_API_URL": "/api",  # so that the UI works through a tunnel with another port
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),  # the default is inside the installation
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"http://{host}:{port}",  # the default is any web page
    }
    for name, value in settings.items():
        os.environ.setdefault(name, value)
    with (
        kept_password(password_file(home, port)) as password,
        closing(Server(listener, home, "lasting", password, {})) as server,
    ):
        os.environ.update(server.environment)
        yield server


def _listen(host: str, port: int) -> socket.socket:
    """A socket that listens at this address or name of this machine's."""
    not_here = InputError(
        f"--host {host}: not an IPv4 address or a name of this machine. {EVERY_ADDRESS} is all of them."
    )
    if not host:  # a variable that was not set must not open the server to the network
        raise not_here
    try:
        return socket.create_server((socket.gethostbyname(host), port))
    except (socket.gaierror, UnicodeError):
        raise not_here from None
    except OSError as error:
        if error.errno == errno.EADDRNOTAVAIL:
            raise not_here from None
        raise InputError(
            f"Cannot listen on port {port} ({os.strerror(error.errno or 0)}). Give another --port, or set "
            f"PREFECT_API_URL=http://{host}:{port}/api if that is a Prefect server."
        ) from None


def require_server(own_server: Server | None) -> None:
    """Wait for a server of ours to start; refuse somebody else's if it does not answer."""
    import httpx
    from prefect.client.orchestration import get_client

    try:
        client = get_client(sync_client=True, httpx_settings={"timeout": START_SECONDS if own_server else 15})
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
            if own_server:
                last_words = "\n".join(own_server.log.read_text(errors="replace").splitlines()[-3:])
                raise InputError(f"Prefect's server did not start.\n{last_words}") from None
            cause = f"status {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else error
            raise InputError(
                f"PREFECT_API_URL: no Prefect API answers at {os.environ['PREFECT_API_URL']} ({cause}). Start that "
                "server, correct the address (it ends in /api) or PREFECT_API_AUTH_STRING, or unset the variable."
            ) from None


def answers_anybody() -> bool:
    """Whether the configured server answers a client that gives no password and no key."""
    import httpx
    from prefect.client.orchestration import get_client
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_KEY, temporary_settings

    with (
        temporary_settings({PREFECT_API_AUTH_STRING: "", PREFECT_API_KEY: ""}),
        suppress(httpx.HTTPError),
        get_client(sync_client=True) as client,
    ):
        return bool(client.api_version())
    return False
