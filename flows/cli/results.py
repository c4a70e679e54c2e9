"""What a run prints at its end: a table of scores and paths, or a dry run's cost."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich import box
from rich.table import Table

from reelcap.flows.cli.options import console, print_json
from reelcap.flows.display.console import notices

if TYPE_CHECKING:
    from pathlib import Path

    from reelcap.pipeline.runs.costs.cost import Cost
    from reelcap.pipeline.runs.publish import Results


def print_results(models: dict[str, Results]) -> None:
    from reelcap.pipeline.evaluation.baselines import MEANINGS

    metrics = list(
        dict.fromkeys(m for results in models.values() for scores in results.scores.values() for m in scores)
    )
    table = Table("", "Videos", *metrics, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for name, results in models.items():
        for split, scores in results.scores.items():
            counts = results.videos[split]
            videos = "{scored}" if counts["scored"] == counts["expected"] else "only {scored} of {expected}"
            table.add_row(f"{name} {split}".strip(), videos.format(**counts), *_figures(scores, metrics))
            for baseline, theirs in results.baselines.get(split, {}).items():
                table.add_row(f"  {baseline}", "", *_figures(theirs, metrics), style="dim")
            if (copies := results.copies.get(split)) and copies["scores"]:
                rest = str(counts["scored"] - len(copies["clips"]))
                table.add_row(f"{name} {split}, no copies".strip(), rest, *_figures(copies["scores"], metrics))
    console.print(table)
    shown = {name for results in models.values() for some in results.baselines.values() for name in some}
    if legend := [f"{name} is {MEANINGS[name]}" for name in MEANINGS if name in shown]:
        console.print(f"Baselines: {'; '.join(legend)}.", style="dim")
    for note in dict.fromkeys(note for results in models.values() for note in results.notes):
        console.print(note, style="yellow")
    if advice := [f"{name}: " * bool(name) + line for name, results in models.items() for line in results.advice]:
        console.print("What to try next", style="bold")
        console.print(*(f"- {line}" for line in advice), sep="\n")
    for results in models.values():
        for name in ("model", "predictions.json", "metrics.json", "report.html"):
            if (results.folder / name).exists():
                console.print(f"{name.partition('.')[0]:12} {results.folder / name}")


def print_cost(cost: Cost, cache: Path, out: Path, json: bool) -> None:
    """Then it refuses what the real run would, for want of room."""
    print_json(cost.to_json()) if json else console.print(cost.line)
    for note in cost.notes:
        notices.print(note, style="yellow")
    cost.require_room(cache, out)


def _figures(scores: dict[str, float], metrics: list[str]) -> list[str]:
    return [f"{scores[metric]:.1f}" if metric in scores else "" for metric in metrics]
