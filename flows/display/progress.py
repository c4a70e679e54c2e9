"""A flow's progress, for whoever is watching: at a terminal, in a log file, or in the Prefect UI."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from prefect.context import FlowRunContext

from reelcap.flows.display import artifacts
from reelcap.flows.display.bars import Pace, bar, clock, line_interval, lines
from reelcap.flows.display.console import notices
from reelcap.flows.display.outbox import outbox
from reelcap.flows.display.run_log import to_run_log
from reelcap.pipeline.progress import Epoch, OnUpdate, Update

# The least time between two updates of a progress bar in the UI, of the curves, and of the run's log.
ARTIFACT_SECONDS = 2.0
CURVE_SECONDS = 5.0
LOG_SECONDS = 15.0
MOST_EPOCH_LINES = 200


@contextmanager
def progress(label: str, at_most: bool = False, logged: bool = True) -> Iterator[Update]:
    """Show a block's progress at the terminal and in the UI. The block calls the function that it is given.

    It ends in one line that stays. Without `logged`, the run's log gets only that one.
    """
    start = shown_at = time.monotonic()
    pace = Pace(at_most)
    log_now_and_then = lines(label, to_run_log, at_most, LOG_SECONDS)
    last_detail = ""
    share = 0.0
    artifacts.show_progress(label, 0, label)

    with bar(label, at_most) as draw:

        def update(done: int, total: int, detail: str) -> None:
            nonlocal shown_at, last_detail, share
            last_detail = detail
            share = done / total
            now = time.monotonic()
            left = pace.left(done, total)
            draw(done, total, detail)
            if logged:
                log_now_and_then(done, total, detail)
            if now - shown_at >= ARTIFACT_SECONDS:
                description = "; ".join(text for text in (left, detail) if text)
                artifacts.show_progress(label, share, f"{label}: {description}")
                shown_at = now

        try:
            yield update
        except BaseException:
            artifacts.show_progress(label, share, f"{label}: stopped. {last_detail}")
            raise
    artifacts.show_progress(label, 1, f"{label}: {last_detail}")
    last_line = f"{label}: done in {clock(time.monotonic() - start)}. {last_detail}".rstrip()
    to_run_log(last_line)
    run = FlowRunContext.get()
    if run and run.detached:  # on Ray, in a process that may end with this task
        outbox.wait(ARTIFACT_SECONDS)
    notices.print(last_line)


@contextmanager
def training_progress(
    task: str, model: str, epochs: int, at_most: bool, before: Sequence[dict[str, Any]] = ()
) -> Iterator[OnUpdate]:
    """Show training's progress, with a line in the run's log for each epoch, and curves that grow.

    `before` are the epochs of an earlier phase. The curves are brought up to date however the block ends.
    """
    label = f"{task} {model}"
    epoch_log = _EpochLog(label, epochs, at_most)
    curves = _Curves(model, "step 2" if task == "step 2" else "step 1", before)

    with progress(label, at_most, logged=False) as update:

        def on_update(done: int, total: int, history: list[Epoch]) -> None:
            update(done, total, f"epoch {len(history)}: {_figures(history[-1])}" if history else "")
            epoch_log.update(done, total, history)
            curves.update(history)

        try:
            yield on_update
        finally:
            curves.draw()


class _EpochLog:
    """Writes a line to the run's log for each epoch, or for every so many of very many, and some within long ones."""

    def __init__(self, label: str, epochs: int, at_most: bool) -> None:
        self._label = label
        self._epochs = epochs
        self._pace = Pace(at_most)
        self._epochs_seen = 0
        self._start = self._logged_at = time.monotonic()

    def update(self, done: int, total: int, history: list[Epoch]) -> None:
        now = time.monotonic()
        left = self._pace.left(done, total)
        epoch = len(history)
        if epoch > self._epochs_seen and epoch % math.ceil(self._epochs / MOST_EPOCH_LINES) == 0:
            line = f"{self._label}, epoch {epoch} of {self._epochs}: {_figures(history[-1])}"
            to_run_log(f"{line}; {left}." if left else f"{line}.")
            self._logged_at = now
        elif now - self._logged_at >= line_interval(2 * LOG_SECONDS, now - self._start):
            to_run_log(self._pace.line(self._label, done, total, ""))
            self._logged_at = now
        self._epochs_seen = max(self._epochs_seen, epoch)


class _Curves:
    """A model's training curves in the UI. They are drawn again less often as the hours go by."""

    def __init__(self, model: str, phase: str, before: Sequence[dict[str, Any]]) -> None:
        self._model = model
        self._phase = phase
        self._before = before
        self._epochs: list[Epoch] = []
        self._epochs_drawn = 0
        self._start = self._due = time.monotonic()

    def update(self, history: list[Epoch]) -> None:
        """Take the new epochs of `history`, and draw them if it is time to."""
        self._epochs += history[len(self._epochs) :]
        if time.monotonic() >= self._due:
            self.draw()

    def draw(self) -> None:
        """Draw the curves now, if there is a new epoch."""
        if len(self._epochs) == self._epochs_drawn:
            return
        epochs = [{"stage": self._phase, **epoch} for epoch in self._epochs]
        artifacts.show_curves(self._model, [*self._before, *epochs])
        self._epochs_drawn = len(epochs)
        now = time.monotonic()
        self._due = now + max(CURVE_SECONDS, (now - self._start) / 100)


def _figures(epoch: Epoch) -> str:
    """An epoch's loss and validation score, in words."""
    return f"loss {epoch['loss']:.2f}, validation CIDEr {epoch['val_cider']:.1f}"
