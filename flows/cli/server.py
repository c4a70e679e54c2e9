"""What a command does around a flow."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from flows.server.launch import embedded_server, require_server

_QUIET = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL", "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL"}


@contextmanager
def prefect_server() -> Iterator[None]:
    """`PREFECT_API_URL` if it is set, else the embedded server. Enter this before importing Prefect.

    Whatever is printed meanwhile, as by Ray or a plug-in, goes to standard error, where it cannot spoil `--json`.
    """
    os.environ.update(_QUIET | dict(os.environ))
    ours = None if os.environ.get("PREFECT_API_URL") else embedded_server()
    os.environ.update(ours.environment if ours else {})
    _import_prefect()
    require_server(ours)
    with redirect_stdout(sys.stderr):
        yield


def _import_prefect() -> None:
    """While an embedded server starts, and with no collecting of garbage, which would take a fifth of the time."""
    gc.disable()
    from prefect import flow, task  # noqa: F401

    gc.freeze()
    gc.enable()
