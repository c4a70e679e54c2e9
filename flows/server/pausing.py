"""Pause and Resume in the Prefect UI.

Pause only sets the run's state to Suspended, with a deadline after which the server fails it. Prefect would end the
process at the next task, which may be hours away. Resume starts the same run again from its top, in a new process.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext
from prefect.exceptions import TerminationSignal
from prefect.states import Suspended

from reelcap.flows.display.outbox import outbox
from reelcap.flows.display.run_log import is_deployed

POLL_SECONDS = 0.2
PAUSED = "Paused, with no time limit. Resume goes on from here."


@contextmanager
def stopping_on_pause() -> Iterator[None]:
    """If a deployment's run is paused during the block, stop the block as SIGTERM does, and raise Prefect's `Pause`."""
    run = FlowRunContext.get()
    if not (run and run.flow_run and is_deployed()):
        yield
        return
    run_id = run.flow_run.id
    pause = run.flow_run_suspension_request
    ended = threading.Event()

    def watch() -> None:
        while not (pause.is_requested() or ended.is_set()):
            ended.wait(POLL_SECONDS)
        if not ended.is_set():
            signal.pthread_kill(flow_thread, signal.SIGTERM)
        if pause.is_requested():  # Prefect may have stopped the block itself, between two tasks
            _remove_deadline(run_id)

    flow_thread = threading.get_ident()
    watcher = threading.Thread(target=copy_context().run, args=[watch], name="pause")
    try:
        try:
            watcher.start()
            yield
        finally:
            ended.set()
            watcher.join()
    except TerminationSignal:
        pause.raise_if_requested()
        raise


def _remove_deadline(run_id: UUID) -> None:
    """Let a run stay paused for any time, unless it has been resumed or cancelled already."""
    with get_client(sync_client=True) as client:
        state = client.read_flow_run(run_id).state
        if state and state.is_paused():
            client.set_flow_run_state(run_id, Suspended(message=PAUSED), force=True)


def note_discarded(stage: str) -> None:
    """Record on the server that this run has discarded a stage's old results, as `redo` asks."""
    run = FlowRunContext.get()
    if not (run and run.flow_run and is_deployed()):
        return
    run_id = run.flow_run.id

    def send() -> None:
        with get_client(sync_client=True) as client:
            client.update_flow_run_labels(run_id, {_label(stage): True})

    outbox.post(send)


def discarded_before_pause(stage: str) -> bool:
    """Whether this run discarded a stage's old results before it was paused. What the cache has now is its own work."""
    run = FlowRunContext.get()
    return bool(run and run.flow_run and _label(stage) in run.flow_run.labels)


def _label(stage: str) -> str:
    return f"reelcap.discarded.{stage}"
