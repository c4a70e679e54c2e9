"""What a command does before it runs a flow.

A flow would start the same embedded server by itself, but only once Prefect is imported. A command owns its process, so
it can start the server first, while it imports, and keep Prefect away from the user's profile.
"""

import gc
import logging
import os

from reelcap.flows.server.access import sign_in_environment
from reelcap.flows.server.launch import embedded_server, require_server

_QUIET = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL", "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL"}


def connect_to_prefect() -> None:
    """Use the server at `PREFECT_API_URL`, or else start the embedded one. Call this before importing Prefect."""
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    logging.raiseExceptions = False  # or Prefect reports each log that a lost server did not take
    if os.environ.get("PREFECT_API_URL"):
        own_server = None
        sign_in_environment()
    else:
        own_server = embedded_server()
        os.environ.update(own_server.environment)
    _import_prefect()
    require_server(own_server)


def _import_prefect() -> None:
    """Import Prefect with the garbage collector off, which would take a fifth of the time."""
    gc.disable()
    from prefect import flow, task  # noqa: F401

    gc.freeze()
    gc.enable()
