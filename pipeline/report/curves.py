"""Training curves: what to plot, and a picture of it for places that cannot show the report."""

import io
import math
from dataclasses import dataclass

from pipeline.report.records import History

_TITLES = {
    "loss": "Training loss",
    "val_cider": "Validation CIDEr",
    "reward": "Reward",
    "skipped": "Share of samples skipped",
}
_STAGE_COLOURS = {"step 1": "#2563c9", "step 2": "#c2570c"}


@dataclass(frozen=True)
class Curve:
    title: str
    stages: dict[str, list[tuple[int, float]]]  # (epochs since the start of step 1, value)


def curves(history: History) -> list[Curve]:
    found = []
    for key, title in _TITLES.items():
        stages: dict[str, list[tuple[int, float]]] = {}
        for epoch, record in enumerate(history, start=1):
            if record.get(key) is not None and math.isfinite(record[key]):
                stages.setdefault(record["stage"], []).append((epoch, float(record[key])))
        if stages:
            found.append(Curve(title, stages))
    return found


def curves_png(history: History) -> bytes:
    """The curves side by side. Safe in any thread, since it keeps clear of pyplot."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    panels = curves(history)
    figure = Figure(figsize=(3.6 * max(len(panels), 1), 2.8), layout="constrained")
    for position, curve in enumerate(panels, start=1):
        axes = figure.add_subplot(1, len(panels), position, title=curve.title, xlabel="epoch")
        for stage, points in curve.stages.items():
            axes.plot(*zip(*points, strict=True), marker=".", label=stage, color=_STAGE_COLOURS.get(stage))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
        if len(curve.stages) > 1:
            axes.legend(frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=100)
    return picture.getvalue()
