"""`reelcap sweep`"""

from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.table import Column, Table

from reelcap.data.addresses import Location, location
from reelcap.flows.cli.options import (
    Cache,
    CaptionField,
    Captions,
    Overrides,
    Overwrite,
    Plugins,
    Redo,
    RemoteCache,
    RunOut,
    Shard,
    VideoField,
    Videos,
    console,
)
from reelcap.flows.cli.results import outputs_at

if TYPE_CHECKING:
    from reelcap.pipeline.runs.sweep.definition import Sweep
    from reelcap.pipeline.runs.sweep.summary import Summary


def sweep(
    name: Annotated[str, typer.Argument(metavar="SWEEP|FILE.toml", help="A ready sweep's name or a sweep file.")],
    captions: Captions,
    out: RunOut,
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
    shard: Shard = None,
    remote_cache: RemoteCache = None,
) -> None:
    """Run rows or a grid of settings over several seeds, and write their table. Exit status 1 if a row fails."""
    from reelcap.data.datasets.share import Share
    from reelcap.flows.cli.server import connect_to_prefect
    from reelcap.pipeline.runs.sweep.definition import load_sweep
    from reelcap.pipeline.settings.plugins import load_plugins

    Share.named(shard)
    load_plugins(plugins or ())
    definition = load_sweep(name, preset)
    definition.settings(overrides or ())  # a mistake here should not wait for the server to start
    connect_to_prefect()
    from reelcap.flows.sweep import SweepShare
    from reelcap.flows.sweep import sweep as sweep_flow

    result = sweep_flow(
        name,
        list(captions),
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
        shard,
        remote_cache,
    )
    if isinstance(result, SweepShare):
        console.print(
            f"{len(result.trials) - len(result.failed)} trials done, {len(result.failed)} failed. "
            "When every shard has ended, the same command without --shard writes the table."
        )
        has_failures = bool(result.failed)
    else:
        _print_table(result, definition, location(out))
        has_failures = any(row.failed for row in result.rows)
    if has_failures:
        raise typer.Exit(1)


def _print_table(summary: "Summary", definition: "Sweep", out: Location) -> None:
    """Print a sweep's table, its notes, and where its files are."""
    from reelcap.pipeline.runs.sweep.outputs import output_names
    from reelcap.pipeline.runs.sweep.tables import cells

    header, *lines = cells(summary)
    names = Column(header[0], no_wrap=definition.is_grid)
    columns = [Column(title, overflow="fold") for title in header[1:]]
    table = Table(names, *columns, box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
    for row, *figures in lines:
        table.add_row(row.replace(", ", ",\n") if definition.is_grid else row, *figures)  # a line for each setting
    places = [str(place) for place in outputs_at(out, output_names(definition.split))]
    console.print(table, *summary.notes, *places, sep="\n")
