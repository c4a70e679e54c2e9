"""Keeping other users out: the password of `reelcap serve`, how other commands find it, and private folders."""

import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from reelcap.data.errors import InputError

SERVER_MODULE = "reelcap.flows.server.process"
HOST = "127.0.0.1"
OTHERS = stat.S_IRWXG | stat.S_IRWXO
"""The permissions of everybody but the owner."""
_USER = "reelcap-serve"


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
    loopback = re.fullmatch(r"(?i)http://(?:127\.0\.0\.1|localhost):(\d+)/api/?", url)
    port = int(loopback[1]) if loopback else None
    is_from_serve = password.startswith(f"{_USER}:")
    passwords = dict(_running_servers()) if loopback or is_from_serve else {}
    if port is not None and port in passwords:
        bypass_proxy()
        # Not localhost, which may also mean ::1, where another user can listen on the same port.
        return {"PREFECT_API_URL": f"http://{HOST}:{port}/api", "PREFECT_API_AUTH_STRING": passwords[port]}
    if is_from_serve and password in passwords.values():  # exported, and then the address changed
        return {"PREFECT_API_AUTH_STRING": ""}
    return {}


def sign_in_environment() -> None:
    """Give this process and its children the password of the user's own server. Call this before importing Prefect."""
    os.environ.update(sign_in(os.environ["PREFECT_API_URL"], os.environ.get("PREFECT_API_AUTH_STRING", "")))


def bypass_proxy() -> None:
    """Add loopback to `no_proxy`. A proxy cannot reach our server, and would be sent the password."""
    bypassed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if bypassed != "*":
        hosts = [host for host in bypassed.split(",") if host]
        os.environ["no_proxy"] = ",".join(dict.fromkeys([*hosts, HOST]))


def _running_servers() -> Iterator[tuple[int, str]]:
    """The port and the password of each of this user's running servers. A server's working directory is its home."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.uids().effective == os.geteuid() and SERVER_MODULE in process.cmdline():
                for connection in process.net_connections("tcp4"):
                    if connection.status == psutil.CONN_LISTEN and connection.laddr.ip == HOST:
                        port = connection.laddr.port
                        yield port, password_file(Path(process.cwd()), port).read_text()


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
