"""The files that a sweep leaves."""

import io
from dataclasses import asdict

from reelcap.data.atomic import encoded, json_bytes
from reelcap.pipeline.runs.sweep import tables
from reelcap.pipeline.runs.sweep.summary import Summary

OUTPUTS = ["table.md", "table.tex", "table.csv", "plot.png", "results.json"]


def sweep_files(summary: Summary, histories: dict[str, object]) -> dict[str, bytes]:
    """The content of each of `OUTPUTS`."""
    return {
        "table.md": encoded(tables.markdown(summary)),
        "table.tex": encoded(tables.latex(summary)),
        "table.csv": encoded(tables.comma_separated(summary)),
        "plot.png": _plot(summary),
        "results.json": json_bytes({"version": 1, **asdict(summary), "training": histories}),
    }


def _plot(summary: Summary) -> bytes:
    """The plot as PNG. It has a panel for each metric, with every seed as a dot, and their mean."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 3.6 if summary.curve else 1.6 + 0.35 * len(summary.rows)), layout="constrained")
    figure.suptitle(summary.title, parse_math=False)
    figure.supxlabel(summary.notes[0], size="small", parse_math=False)
    places = range(len(summary.rows))
    names = [row.name for row in summary.rows]
    panels = figure.subplots(1, len(summary.metrics), sharey=not summary.curve)
    for axes, metric in zip(panels, summary.metrics, strict=True):
        means = [row.mean(metric) for row in summary.rows]
        seeds = [row.scores[metric] for row in summary.rows]
        if summary.curve:
            axes.plot(places, seeds, ".", color="0.6")
            axes.plot(places, means, "o-")
            axes.set_xticks(places, names, size="small", parse_math=False)
            axes.set_xlabel(summary.curve)
        else:
            axes.plot(seeds, places, ".", color="0.6")
            axes.plot(means, places, "o")
            axes.set_yticks(places, names, parse_math=False)
            axes.set_ylim(len(names) - 0.5, -0.5)
        axes.set_title(metric)
        axes.grid(alpha=0.3)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=120)
    return png.getvalue()
