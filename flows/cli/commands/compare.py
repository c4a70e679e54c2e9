"""`reelcap compare`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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

if TYPE_CHECKING:
    from reelcap.pipeline.evaluation.compare import Comparison

Out = Annotated[
    Path | None,
    typer.Option("--out", metavar="DIR|FILE.html", help="Write a page of the clips on which they differ most."),
]


def compare(
    a: Annotated[Path, typer.Argument(metavar="A|URL", help="A run's folder or address, or a file of predictions.")],
    b: Annotated[Path, typer.Argument(metavar="B|URL", help="Another.")],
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
    from reelcap.data.addresses import location
    from reelcap.data.settings import DataSettings
    from reelcap.flows.display.bars import bar
    from reelcap.pipeline.evaluation import compare as comparing
    from reelcap.pipeline.storage.output_folder import output_folder

    if out:  # a refusal should not wait for the scores
        files = _output_files(out)
        with output_folder(files[0].parent, "compare", overwrite) as folder:
            folder.require_replaceable(files)
    settings = DataSettings(video_field=video_field, caption_field=caption_field, spans=spans, language=language)
    with bar("score") as update:
        result = comparing.compare(location(a), location(b), references, meteor, settings, update)
    for note in result.notes:
        notices.print(note, style="yellow")
    if out:
        _write_files(result, out, overwrite)
    if json:
        print_json(result.to_json())
    else:
        console.print(f"A  {result.names['a']}", f"B  {result.names['b']}", _table(result), sep="\n")
        console.print(f"Scored {len(result.references):,} clips. The intervals leave out the variation between seeds.")


def _output_files(out: Path) -> list[Path]:
    """The files that `--out` asks for: the page that it names, or a page and its JSON in the folder that it names."""
    return [out] if out.suffix.lower() == ".html" else [out / "compare.html", out / "compare.json"]


def _write_files(result: "Comparison", out: Path, overwrite: bool) -> None:
    """Write the comparison's page and, if `out` is a folder, its scores as JSON."""
    from reelcap.data.atomic import json_bytes
    from reelcap.pipeline.runs.report.comparison import comparison_page
    from reelcap.pipeline.storage.output_folder import output_folder

    files = _output_files(out)
    record = {"version": 1, **result.names, "clips": len(result.references), "notes": result.notes}
    contents = [comparison_page(result).encode(), json_bytes(record | {"scores": result.to_json()})]
    with output_folder(files[0].parent, "compare", overwrite) as folder:
        for path, content in zip(files, contents, strict=False):
            folder.write(path, content)
    notices.print(f"page  {files[0]}")


def _table(result: "Comparison") -> Table:
    """For each metric: both scores, their difference, its interval, and a verdict."""
    table = Table("Metric", "A", "B", "B - A", "95% interval", "", box=box.SIMPLE_HEAD)
    for metric, (gain, low, high) in result.differences.items():
        values = [f"{scores.values[metric]:5.1f}" for scores in result.scores.values()]
        table.add_row(metric, *values, f"{gain:+5.1f}", f"{low:+5.1f} to {high:+.1f}", result.verdict(metric))
    return table
