"""Keeping other users out: the password of `reelcap serve`, how other commands find it, and private folders."""

import os
import re
import secrets
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

import psutil

from reelcap.data.errors import InputError

SERVER_MODULE = "reelcap.flows.server.process"
LOOPBACK = "127.0.0.1"
EVERY_ADDRESS = "0.0.0.0"
OTHERS = stat.S_IRWXG | stat.S_IRWXO
"""The permissions of everybody but the owner."""
_USER = "reelcap-serve"


class _RunningServer(NamedTuple):
    """A server of this user's `reelcap serve`."""

    host: str
    port: int
    password: str

    def listens_at(self, host: str) -> bool:
        """Whether a connection to this IPv4 address, at its port, reaches it."""
        if self.host == EVERY_ADDRESS:
            return ip_address(host).is_loopback or host in network_addresses()
        return host == self.host


def network_addresses() -> list[str]:
    """This machine's IPv4 addresses on the interfaces that are up, without those of loopback."""
    up = {name for name, status in psutil.net_if_stats().items() if status.isup}
    entries = [entry for name, entries in psutil.net_if_addrs().items() if name in up for entry in entries]
    addresses = [entry.address for entry in entries if entry.family == socket.AF_INET]
    return [address for address in addresses if not ip_address(address).is_loopback]


def password_file(home: Path, port: int) -> Path:
    return home / f"password-{port}"


@contextmanager
def kept_password(file: Path) -> Iterator[str]:
    """Give the server's password, and keep it in `file` during the block. It is the user's own, or else a new one.

    It is new at each start because anybody can take the port of a stopped server, and an open page would send it there.
    """
    password = os.environ.get("PREFECT_SERVER_API_AUTH_STRING") or f"{_USER}:{secrets.token_hex(16)}"
    if not password.isascii():
        raise InputError("PREFECT_SERVER_API_AUTH_STRING: Prefect can check only a password in ASCII. Give another.")
    file.unlink(missing_ok=True)
    file.touch(mode=0o600, exist_ok=False)
    try:
        file.write_text(password)
        yield password
    finally:
        file.unlink(missing_ok=True)


def sign_in(url: str, password: str) -> dict[str, str]:
    """The settings to change in a client that was given this API address and this password, which may be empty.

    A server gets our password only if a process of this user's `reelcap serve` is listening at that address now.
    """
    named = re.fullmatch(r"(?i)http://(?P<host>[\w.-]+):(?P<port>\d+)/api/?", url)
    is_from_serve = password.startswith(f"{_USER}:")
    servers = list(_running_servers()) if named or is_from_serve else []
    for server in servers:
        if named and int(named["port"]) == server.port:
            with suppress(socket.gaierror):
                host = socket.gethostbyname(named["host"])
                if server.listens_at(host):
                    return _client_settings(host, server)
    if is_from_serve and any(server.password == password for server in servers):  # exported for another address
        return {"PREFECT_API_AUTH_STRING": ""}
    return {}


def _client_settings(host: str, server: _RunningServer) -> dict[str, str]:
    """The settings for a client of `server` at this IPv4 address.

    A name would not do: it may also stand for an IPv6 address, where another user can listen on the same port.
    """
    bypass_proxy(host)
    return {"PREFECT_API_URL": f"http://{host}:{server.port}/api", "PREFECT_API_AUTH_STRING": server.password}


def sign_in_environment() -> None:
    """Give this process and its children the password of the user's own server. Call this before importing Prefect."""
    os.environ.update(sign_in(os.environ["PREFECT_API_URL"], os.environ.get("PREFECT_API_AUTH_STRING", "")))


def bypass_proxy(host: str) -> None:
    """Add our server's address to `no_proxy`. A proxy may not reach it, and would be sent the password."""
    bypassed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if bypassed != "*":
        hosts = filter(None, bypassed.split(","))
        os.environ["no_proxy"] = ",".join(dict.fromkeys([*hosts, host]))


def _running_servers() -> Iterator[_RunningServer]:
    """This user's running servers. A server's working directory is its home."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.uids().effective == os.geteuid() and SERVER_MODULE in process.cmdline():
                for connection in process.net_connections("tcp4"):
                    if connection.status == psutil.CONN_LISTEN:
                        host, port = connection.laddr
                        yield _RunningServer(host, port, password_file(Path(process.cwd()), port).read_text())


def make_private(folder: Path) -> bool:
    """Create a folder that is closed to other users, or close it to them. Gives whether it is now private.

    One that is another user's, or is common like /tmp, is not. Whoever can write Prefect's files can run code as
    their owner.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if status.st_uid != os.geteuid() or status.st_mode & stat.S_ISVTX:
        return False
    if status.st_mode & OTHERS:
        with suppress(OSError):
            folder.chmod(stat.S_IMODE(status.st_mode) & ~OTHERS)
    return not folder.stat().st_mode & OTHERS
