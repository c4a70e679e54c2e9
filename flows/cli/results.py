"""What a run prints at its end: a table of scores and paths, or a dry run's cost."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich import box
from rich.table import Table

from reelcap.data.addresses import Address, Location
from reelcap.flows.cli.options import console, print_json
from reelcap.flows.display.console import notices

if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path

    from reelcap.pipeline.runs.costs.cost import Cost
    from reelcap.pipeline.runs.publish import Results


def print_results(models: dict[str, Results]) -> None:
    """Print the models' scores, then the notes, the advice, and where their files are."""
    console.print(_score_table(models))
    _print_legend(models)
    for note in dict.fromkeys(note for results in models.values() for note in results.notes):
        console.print(note, style="yellow")
    _print_advice(models)
    for results in models.values():
        for place in outputs_at(results.folder, ("model", "predictions.json", "metrics.json", "report.html")):
            label = "results" if place is results.folder else place.name.partition(".")[0]
            console.print(f"{label:12} {place}")


def outputs_at(out: Location, names: Iterable[str]) -> list[Location]:
    """The outputs of these names that a folder has. For an address, it is that address alone."""
    if isinstance(out, Address):
        return [out]
    return [out / name for name in names if (out / name).exists()]


def _print_legend(models: dict[str, Results]) -> None:
    """Say what each baseline in the table is."""
    from reelcap.pipeline.evaluation.baselines import MEANINGS

    shown: set[str] = set()
    for results in models.values():
        shown.update(*results.baselines.values())
    if legend := [f"{name} is {meaning}" for name, meaning in MEANINGS.items() if name in shown]:
        console.print(f"Baselines: {'; '.join(legend)}.", style="dim")


def _print_advice(models: dict[str, Results]) -> None:
    """List what to try next. A line begins with its model's name, if there are several."""
    lines = []
    for name, results in models.items():
        lines += [f"- {name}: {advice}" if name else f"- {advice}" for advice in results.advice]
    if lines:
        console.print("What to try next", style="bold")
        console.print(*lines, sep="\n")


def print_cost(cost: Cost, cache: Path, out: Path, json: bool) -> None:
    """Print a dry run's cost. Then refuse it if the disk has no room, as the real run would."""
    if json:
        print_json(cost.to_json())
    else:
        console.print(cost.line)
    for note in cost.notes:
        notices.print(note, style="yellow")
    cost.require_room(cache, out)


def _score_table(models: dict[str, Results]) -> Table:
    """One table of all the models' scores, with each split's baselines below it."""
    from reelcap.pipeline.evaluation.score_table import metrics_in

    metrics = metrics_in(row for results in models.values() for row in results.score_rows)
    table = Table("", "Videos", *metrics, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for name, results in models.items():
        for row in results.score_rows:
            label = f"{name} {row.split}".strip()
            if row.kind == "baseline":
                table.add_row(f"  {row.baseline}", "", *row.cells(metrics), style="dim")
            elif row.kind == "without copies":
                table.add_row(f"{label}, no copies", str(row.videos), *row.cells(metrics))
            else:
                expected = results.videos[row.split]["expected"]
                videos = str(expected) if row.videos == expected else f"only {row.videos} of {expected}"
                table.add_row(label, videos, *row.cells(metrics))
    return table
