"""The files that a sweep leaves."""

import io
import math
from collections.abc import Mapping
from dataclasses import asdict, replace

from reelcap.data.atomic import encoded, json_bytes
from reelcap.data.mirrors import with_addresses
from reelcap.pipeline.runs.sweep import tables
from reelcap.pipeline.runs.sweep.summary import Summary
from reelcap.pipeline.settings.loading import ONLY, to_toml
from reelcap.pipeline.settings.records import Settings

RESULTS_VERSION = 2
"""Version 2 added `best`, each row's `settings`, and rows that `failed`."""
BEST = "best.toml"
PLOT = "plot.png"


def output_names(split: str) -> list[str]:
    """The files that a sweep on this split may write."""
    names = ["table.md", "table.tex", "table.csv", PLOT, "results.json"]
    return [*names, BEST] if split == "val" else names


def sweep_files(
    summary: Summary, settings: Mapping[str, Settings], first_seed: int, histories: dict[str, object]
) -> dict[str, bytes]:
    """The content of a sweep's files, by name. There is no plot if every row failed.

    The winner's settings get the sweep's first seed, so that its model is in the cache and is not the luckiest.
    """
    results = {"version": RESULTS_VERSION, **asdict(summary), "training": histories}
    for row in results["rows"]:
        if not row["failed"]:
            del row["failed"]
    files = {
        "table.md": encoded(tables.markdown(summary)),
        "table.tex": encoded(tables.latex(summary)),
        "table.csv": encoded(tables.comma_separated(summary)),
        "results.json": with_addresses(json_bytes(results).decode()).encode(),
    }
    if summary.metrics:
        files[PLOT] = _plot(summary)
    if summary.best:
        files[BEST] = encoded(to_toml({ONLY: replace(settings[summary.best.name], seed=first_seed)}))
    return files


def _plot(summary: Summary) -> bytes:
    """The plot as PNG. It has a panel for each metric, with every seed as a dot, and their mean."""
    from matplotlib.figure import Figure

    names = [f"{row.name} (failed)" if row.failed else row.name for row in summary.rows]
    places = range(len(names))
    inches = (12, 3.6) if summary.curve else (10 + 0.08 * max(map(len, names)), 1.6 + 0.35 * len(names))
    figure = Figure(figsize=inches, layout="constrained")
    figure.suptitle(summary.title, parse_math=False)
    figure.supxlabel(summary.notes[0], size="small", parse_math=False)
    panels = figure.subplots(1, len(summary.metrics), sharey=not summary.curve)
    for axes, metric in zip(panels, summary.metrics, strict=True):
        means = [math.nan if row.failed else row.mean(metric) for row in summary.rows]
        seed_places = [place for place, row in enumerate(summary.rows) for _ in row.scores.get(metric, ())]
        seeds = [score for row in summary.rows for score in row.scores.get(metric, ())]
        if summary.curve:
            axes.plot(seed_places, seeds, ".", color="0.6")
            axes.plot(places, means, "o-")
            axes.set_xticks(places, names, size="small", parse_math=False)
            axes.set_xlim(-0.5, len(names) - 0.5)
            axes.set_xlabel(summary.curve)
        else:
            axes.plot(seeds, seed_places, ".", color="0.6")
            axes.plot(means, places, "o")
            axes.set_yticks(places, names, parse_math=False)
            axes.set_ylim(len(names) - 0.5, -0.5)
        axes.set_title(metric)
        axes.grid(alpha=0.3)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=120)
    return png.getvalue()
