"""`reelcap sweep`"""

from typing import Annotated

import typer
from rich import box
from rich.table import Table

from reelcap.flows.cli.options import (
    Cache,
    CaptionField,
    Captions,
    Out,
    Overrides,
    Overwrite,
    Plugins,
    Redo,
    VideoField,
    Videos,
    console,
)


def sweep(
    name: Annotated[str, typer.Argument(metavar="SWEEP|FILE.toml", help="A ready sweep's name or a sweep file.")],
    captions: Captions,
    out: Out,
    videos: Videos = None,
    preset: Annotated[str | None, typer.Option(help="The preset that the rows change, if not the sweep's own.")] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", min=1, help="Run the seeds 0 to N - 1.")] = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
    cache: Cache = None,
    plugins: Plugins = None,
    redo: Redo = None,
    video_field: VideoField = "",
    caption_field: CaptionField = "",
) -> None:
    """Run a table's rows over several seeds, and write the table and its plot."""
    from reelcap.flows.cli.server import connect_to_prefect
    from reelcap.pipeline.runs.sweep.definition import load_sweep
    from reelcap.pipeline.runs.sweep.outputs import OUTPUTS
    from reelcap.pipeline.runs.sweep.tables import cells
    from reelcap.pipeline.settings.plugins import load_plugins

    load_plugins(plugins or ())
    load_sweep(name, preset).settings(overrides or ())  # a mistake here should not wait for the server to start
    connect_to_prefect()
    from reelcap.flows.sweep import sweep as sweep_flow

    summary = sweep_flow(
        name,
        captions,
        videos,
        out,
        preset,
        list(range(seeds or 0)),
        overrides,
        cache,
        overwrite,
        plugins,
        redo,
        video_field,
        caption_field,
    )
    header, *lines = cells(summary)
    table = Table(*header, box=box.SIMPLE_HEAD)
    for line in lines:
        table.add_row(*line)
    console.print(table, *summary.notes, *(str(out / file) for file in OUTPUTS), sep="\n")
