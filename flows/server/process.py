"""A Prefect server that belongs to its parent process: `python -m reelcap.flows.server.process SOCKET MODE`.

Prefect's own launcher takes several times as long to start, can lose its port to another run, and survives a SIGKILL
of its parent. This file uses parts of Prefect which are not public; benchmarks/README.md has the gain, and
tests/flows/server/test_process.py fails if those parts change.
"""

import asyncio
import gc
import os
import shutil
import socket
import sys
import threading
from typing import Any


def _end_with_parent(temporary: bool) -> None:
    """Wait for the parent to end, and then exit. Standard input is a pipe from it, which closes however it ends."""
    os.read(0, 1)
    if temporary:
        shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)
    os._exit(0)


async def _create_tables() -> None:
    """Create the tables of a database that will be thrown away, without the seconds of migrations that led to them."""
    from prefect.server.database import provide_database_interface
    from sqlalchemy.schema import CreateIndex, CreateTable

    database = provide_database_interface()
    async with (await database.engine()).begin() as connection:
        for table in database.Base.metadata.tables.values():  # create_all trips over an index that is declared twice
            await connection.execute(CreateTable(table))
            for index in table.indexes:
                if index.unique:
                    await connection.execute(CreateIndex(index))


def _lock_at_start_of_transactions() -> None:
    """Have every SQLite transaction take the write lock when it begins, where it can wait for its turn.

    Many of Prefect's read first and write later, as the one that starts a run does. If anything else has written in
    between, SQLite fails such a write at once. The server then answers 503, which the UI does not try again.
    """
    from prefect.server.database import provide_database_interface
    from prefect.server.database.configurations import AioSqliteConfiguration
    from prefect.server.database.dependencies import set_database_config

    class LockingAtStart(AioSqliteConfiguration):
        def begin_transaction(self, session: Any, with_for_update: bool = False) -> Any:
            return super().begin_transaction(session, with_for_update=True)

    configured = provide_database_interface().database_config
    if isinstance(configured, AioSqliteConfiguration):
        set_database_config(LockingAtStart(configured.connection_url))


async def _serve(listener: socket.socket, temporary: bool) -> None:
    """Run Prefect's server on this socket."""
    gc.disable()  # importing the server makes many objects and no garbage
    import uvicorn
    from prefect.server.api.server import create_app

    class OutlastingSignals(uvicorn.Server):
        def handle_exit(self, *_: object) -> None:
            """A scheduler sends SIGTERM to all of a job's processes, and the run has yet to report its end here."""

    _lock_at_start_of_transactions()
    app = create_app(ephemeral=temporary, final=True)
    gc.freeze()
    gc.enable()
    if temporary:
        await _create_tables()
    # Without its lifespan the server runs no background services, which only feed the UI and the schedules.
    config = uvicorn.Config(app, lifespan="off" if temporary else "on", log_level="error", timeout_keep_alive=60)
    await OutlastingSignals(config).serve([listener])


if __name__ == "__main__":
    is_temporary = sys.argv[2] == "temporary"
    threading.Thread(target=_end_with_parent, args=[is_temporary], daemon=True).start()
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1])), is_temporary))
