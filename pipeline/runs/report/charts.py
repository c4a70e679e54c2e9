"""The training curves, laid out as charts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

EpochRecords = Sequence[Mapping[str, Any]]
"""A record for each epoch: stage ("step 1" or "step 2"), loss, val_loss, val_cider; in step 2, reward and skipped."""

_TITLES = {
    "loss": "Training loss",
    "val_loss": "Validation loss",
    "val_cider": "Validation CIDEr",
    "reward": "Reward",
    "skipped": "Share of samples skipped",
}


@dataclass(frozen=True)
class Curve:
    title: str
    stages: dict[str, list[tuple[int, float]]]  # (epochs since the start of step 1, value)


def curves(history: EpochRecords) -> list[Curve]:
    """A curve for each quantity that some epoch has a finite value of."""
    drawn = []
    for key, title in _TITLES.items():
        stages: dict[str, list[tuple[int, float]]] = {}
        for epoch, record in enumerate(history, start=1):
            if record.get(key) is not None and math.isfinite(record[key]):
                stages.setdefault(record["stage"], []).append((epoch, float(record[key])))
        if stages:
            drawn.append(Curve(title, stages))
    return drawn


# The edges of the plot, within the template's 360 x 175 view box.
LEFT = 40
RIGHT = 350
TOP = 10
BOTTOM = 150


@dataclass(frozen=True)
class Chart:
    title: str
    stages: dict[str, list[tuple[float, float, str]]]  # x, y and tooltip
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    kept: tuple[float, float] | None  # the point of the epoch that was kept, if the curve has it


def lay_out(curve: Curve, kept_epoch: int | None = None) -> Chart:
    """A curve's points and ticks in the coordinates of the chart."""
    epochs, values = zip(*(point for points in curve.stages.values() for point in points), strict=True)
    epoch_ticks = _ticks(min(epochs), max(epochs), least_step=1)
    value_ticks = _ticks(min(values), max(values), least_step=0.001)

    def x(epoch: float) -> float:
        return _place(epoch, epoch_ticks, LEFT, RIGHT)

    def y(value: float) -> float:
        return _place(value, value_ticks, BOTTOM, TOP)

    stages = {}
    for stage, points in curve.stages.items():
        stages[stage] = [(x(epoch), y(value), f"epoch {epoch}: {value:.4g}") for epoch, value in points]
    kept = None
    if kept_epoch and kept_epoch in epochs:
        kept = x(kept_epoch), y(values[epochs.index(kept_epoch)])
    x_ticks = [(x(tick), f"{tick:g}") for tick in epoch_ticks]
    y_ticks = [(y(tick), f"{tick:g}") for tick in value_ticks]
    return Chart(curve.title, stages, x_ticks, y_ticks, kept)


def _ticks(low: float, high: float, least_step: float) -> list[float]:
    """Two to seven round numbers that enclose the range."""
    rough = max((high - low) / 5, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next((power * factor for factor in (1, 2, 5) if power * factor >= rough), power * 10)
    first = math.floor(low / step)
    return [step * count for count in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _place(value: float, ticks: list[float], start: int, end: int) -> float:
    """Where a value lies on an axis whose first tick is at `start` and whose last is at `end`."""
    return round(start + (end - start) * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)
