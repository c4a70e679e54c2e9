"""A flow's progress, for whoever is watching: at a terminal, in a log file, or in the Prefect UI."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prefect.context import FlowRunContext

from flows.display import artifacts
from flows.display.bars import bar, clock
from flows.display.console import notices
from flows.display.outbox import outbox
from pipeline.progress import Update

ARTIFACT_SECONDS = 2.0


@contextmanager
def progress(label: str) -> Iterator[Update]:
    """It ends in one line that stays."""
    start = sent = time.monotonic()
    send, latest = artifacts.start_progress(label), ""

    with bar(label) as draw:

        def update(done: int, total: int, detail: str) -> None:
            nonlocal sent, latest
            now, latest = time.monotonic(), detail
            draw(done, total, detail)
            if now - sent >= ARTIFACT_SECONDS:
                send(done / total, f"{label}: {detail}")
                sent = now

        yield update
    send(1.0, f"{label}: {latest}")
    if (run := FlowRunContext.get()) and run.detached:  # on Ray, in a process that may end with this task
        outbox.wait(ARTIFACT_SECONDS)
    notices.print(f"{label}: done in {clock(time.monotonic() - start)}. {latest}".rstrip())
