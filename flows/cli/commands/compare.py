"""`reelcap compare`"""

from json import dumps
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.table import Table

from data.errors import InputError
from flows.cli.options import (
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
from flows.display.console import notices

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
    from data.atomic import require_folder
    from data.settings import DataSettings
    from flows.display.bars import bar
    from pipeline import compare as comparing
    from pipeline.library.own_files import OwnFiles
    from pipeline.report.comparison import comparison_page

    if out:
        page = out if out.suffix.lower() == ".html" else out / "compare.html"
        require_folder(page.parent)
        files, record = OwnFiles(page.parent, overwrite), page.with_suffix(".json").name
        names = [page.name] if page == out else [page.name, record]
        if taken := [name for name in names if not files.may_replace(name)]:
            raise InputError(
                f"{page.parent / taken[0]}: Reelcap did not write it so. Change --out, or add --overwrite."
            )
    settings = DataSettings(video_field=video_field, caption_field=caption_field, spans=spans, language=language)
    with bar("score") as update:
        result = comparing.compare(a, b, references, meteor, settings, update)
    for note in result.notes:
        notices.print(note, style="yellow")
    if out:
        saved = {"version": 1, **result.names, "clips": len(result.references), "notes": result.notes}
        contents = {page.name: comparison_page(result), record: dumps(saved | {"scores": result.to_json()}, indent=1)}
        for name in names:
            files.write(name, contents[name].encode())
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
