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
    """`PREFECT_API_URL` if it is set, else the embedded server. Call this before importing Prefect."""
    os.environ.update(_QUIET | dict(os.environ))
    logging.raiseExceptions = False  # or Prefect reports each log that a lost server did not take
    ours = None if os.environ.get("PREFECT_API_URL") else embedded_server()
    if ours:
        os.environ.update(ours.environment)
    else:
        sign_in_environment()
    _import_prefect()
    require_server(ours)


def _import_prefect() -> None:
    """While an embedded server starts, and with no collecting of garbage, which would take a fifth of the time."""
    gc.disable()
    from prefect import flow, task  # noqa: F401

    gc.freeze()
    gc.enable()
