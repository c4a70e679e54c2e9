"""When models' records go to MLflow. They are sent in the background, and a failure costs one warning."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from reelcap.data.errors import printable
from reelcap.flows.display.outbox import Outbox
from reelcap.flows.tracking.record import Record, Status
from reelcap.pipeline.progress import Epoch, OnUpdate

ADDRESS = "MLFLOW_TRACKING_URI"

_outbox = Outbox("MLflow cannot be updated. The run goes on; to send what MLflow missed, repeat the command later.")


def is_tracking() -> bool:
    return bool(os.environ.get(ADDRESS))


def begin(redone: Iterable[Record]) -> None:
    """Begin a flow's tracking. The models that are to be trained again get new runs."""
    _outbox.warned = False
    for record in redone:
        _post(record, set_aside=True)
    _outbox.drain()


def finish(records: Iterable[Record]) -> None:
    """Send a flow's final records, and wait until they have arrived or the server has failed."""
    for record in records:
        _post(record)
    _outbox.drain()


@contextmanager
def tracked_training(
    record_of: Callable[[], Record], phase: str, show: OnUpdate, before: Sequence[dict[str, Any]] = ()
) -> Iterator[OnUpdate]:
    """Gives a function that calls `show`, and sends each finished epoch of a phase. `before` are an earlier phase's.

    A phase that makes no update, because it is cached, sends nothing.
    """
    if not is_tracking():
        yield show
        return
    untrained = record_of()
    record: Record | None = None

    def on_update(done: int, total: int, history: list[Epoch]) -> None:
        nonlocal record
        show(done, total, history)
        if record is None or len(record.epochs) < len(before) + len(history):
            record = replace(untrained, epochs=[*before, *({"stage": phase, **epoch} for epoch in history)])
            _post(record)

    status: Status = "KILLED"
    try:
        yield on_update
        status = "FINISHED"
    except Exception:
        status = "FAILED"
        raise
    finally:
        if record:
            _post(replace(record, status=status))
            if not _outbox.warned:  # or each trial of a sweep would wait for a server that hangs
                _outbox.drain()


def _post(record: Record, set_aside: bool = False) -> None:
    """Have a record sent in the background, in place of any older one of its run that still waits."""
    try:
        from reelcap.flows.tracking.mlflow_runs import MlflowRuns
    except Exception as error:  # a broken installation may raise anything
        _outbox.warn(f"{_cause(error)}. In Reelcap's checkout, run: pip install '.[mlflow]'")
        return
    action = MlflowRuns.set_aside if set_aside else MlflowRuns.update
    connect = partial(MlflowRuns, os.environ[ADDRESS])

    def send() -> None:
        try:
            action(connect(), record)
        except Exception as error:  # hours of training are worth more than their curves
            _outbox.drop_waiting()  # each of which could take as long to fail. A later record has all that they had.
            _outbox.warn(_cause(error))

    _outbox.post(send, topic=record.key)


def _cause(error: Exception) -> str:
    """The start of an error's message, without the password that an address in it may have."""
    message = re.sub(r"://[^/\s]*@", "://", " ".join(str(error).split()))
    return printable(f"{type(error).__name__}: {message}")[:400]
