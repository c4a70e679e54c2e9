"""`reelcap compare`"""

from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.table import Table

from reelcap.flows.cli.options import (
    CaptionField,
    Json,
    Language,
    Meteor,
    OverwriteFiles,
    Spans,
    VideoField,
    console,
    print_json,
)
from reelcap.flows.display.console import notices

Out = Annotated[
    Path | None,
    typer.Option("--out", metavar="DIR|FILE.html", help="Write a page of the clips on which they differ most."),
]


def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="A run's folder, or a file of predictions.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another.")],
    references: Annotated[list[Path], typer.Option("--references", metavar="FILE...", help="Caption files.")],
    out: Out = None,
    overwrite: OverwriteFiles = False,
    meteor: Meteor = True,
    language: Language = "",
    video_field: VideoField = "",
    caption_field: CaptionField = "",
    spans: Spans = True,
    json: Json = False,
) -> None:
    """Score two systems on the same clips, with a 95% interval for each difference."""
    from reelcap.data.atomic import json_bytes
    from reelcap.data.settings import DataSettings
    from reelcap.flows.display.bars import bar
    from reelcap.pipeline.evaluation import compare as comparing
    from reelcap.pipeline.runs.report.comparison import comparison_page
    from reelcap.pipeline.storage.output_folder import output_folder

    if out:
        page = out if out.suffix.lower() == ".html" else out / "compare.html"
        paths = [page] if page == out else [page, page.with_suffix(".json")]
        with output_folder(page.parent, "compare", overwrite) as folder:
            folder.require_replaceable(paths)
    settings = DataSettings(video_field=video_field, caption_field=caption_field, spans=spans, language=language)
    with bar("score") as update:
        result = comparing.compare(a, b, references, meteor, settings, update)
    for note in result.notes:
        notices.print(note, style="yellow")
    if out:
        saved = {"version": 1, **result.names, "clips": len(result.references), "notes": result.notes}
        contents = comparison_page(result).encode(), json_bytes(saved | {"scores": result.to_json()})
        with output_folder(page.parent, "compare", overwrite) as folder:
            for path, content in zip(paths, contents, strict=False):
                folder.write(path, content)
        notices.print(f"page  {page}")
    if json:
        print_json(result.to_json())
        return
    table = Table("Metric", "A", "B", "B - A", "95% interval", "", box=box.SIMPLE_HEAD)
    for metric, (gain, low, high) in result.differences.items():
        scores = (f"{one.values[metric]:5.1f}" for one in result.scores.values())
        table.add_row(metric, *scores, f"{gain:+5.1f}", f"{low:+5.1f} to {high:+.1f}", result.verdict(metric))
    console.print(f"A  {a}", f"B  {b}", table, sep="\n")
    console.print(f"Scored {len(result.references):,} clips. The intervals leave out the variation between seeds.")
