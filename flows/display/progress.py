"""A flow's progress, for whoever is watching: at a terminal, in a log file, or in the Prefect UI."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from prefect.context import FlowRunContext

from reelcap.flows.display import artifacts
from reelcap.flows.display.bars import Pace, bar, clock, lines
from reelcap.flows.display.console import notices
from reelcap.flows.display.outbox import outbox
from reelcap.flows.display.run_log import to_run_log
from reelcap.pipeline.progress import Epoch, OnUpdate, Update

ARTIFACT_SECONDS, CURVE_SECONDS, LOG_SECONDS = 2.0, 5.0, 15.0
MOST_EPOCH_LINES = 200


@contextmanager
def progress(label: str, at_most: bool = False, logged: bool = True) -> Iterator[Update]:
    """It ends in one line that stays. Without `logged`, the run's log gets only that one."""
    start = sent = time.monotonic()
    pace, latest, to_log = Pace(at_most), "", lines(label, to_run_log, at_most, LOG_SECONDS)
    artifacts.show_progress(label, 0, label)

    with bar(label, at_most) as draw:

        def update(done: int, total: int, detail: str) -> None:
            nonlocal sent, latest
            now, latest, left = time.monotonic(), detail, pace.left(done, total)
            draw(done, total, detail)
            if logged:
                to_log(done, total, detail)
            if now - sent >= ARTIFACT_SECONDS:
                artifacts.show_progress(label, done / total, f"{label}: {'; '.join(filter(None, [left, detail]))}")
                sent = now

        yield update
    artifacts.show_progress(label, 1, f"{label}: {latest}")
    to_run_log(line := f"{label}: done in {clock(time.monotonic() - start)}. {latest}".rstrip())
    if (run := FlowRunContext.get()) and run.detached:  # on Ray, in a process that may end with this task
        outbox.wait(ARTIFACT_SECONDS)
    notices.print(line)


@contextmanager
def training_progress(
    task: str, model: str, epochs: int, at_most: bool, before: Sequence[dict[str, Any]] = ()
) -> Iterator[OnUpdate]:
    """`progress`, with a line in the run's log for each epoch, and curves that grow from the epochs `before`.

    Of very many epochs, only every so many have a line. The curves are brought up to date however the block ends.
    """
    label, phase, pace = f"{task} {model}", "step 2" if task == "step 2" else "step 1", Pace(at_most)
    finished, drawn = list[Epoch](), 0
    start = due = logged = time.monotonic()

    def draw() -> None:
        nonlocal drawn, due
        if len(finished) > drawn:
            artifacts.show_curves(model, [*before, *({"stage": phase, **epoch} for epoch in finished)])
            drawn, due = len(finished), (now := time.monotonic()) + max(CURVE_SECONDS, (now - start) / 100)

    def on_update(done: int, total: int, history: list[Epoch]) -> None:
        nonlocal logged
        now, left = time.monotonic(), pace.left(done, total)
        update(done, total, f"epoch {len(history)}: {_figures(history[-1])}" if history else "")
        for epoch in history[max(len(finished), len(history) - 1) :]:
            if len(history) % math.ceil(epochs / MOST_EPOCH_LINES) == 0:
                to_run_log(
                    f"{label}, epoch {len(history)} of {epochs}: {_figures(epoch)}" + f"; {left}" * bool(left) + "."
                )
                logged = now
        finished.extend(history[len(finished) :])
        if now - logged >= max(2 * LOG_SECONDS, (now - start) / 75):  # within a long epoch
            to_run_log(pace.line(label, done, total, ""))
            logged = now
        if now >= due:
            draw()

    with progress(label, at_most, logged=False) as update:
        try:
            yield on_update
        finally:
            draw()


def _figures(epoch: Epoch) -> str:
    return f"loss {epoch['loss']:.2f}, validation CIDEr {epoch['val_cider']:.1f}"
