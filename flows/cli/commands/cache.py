"""`reelcap cache`"""

from dataclasses import asdict
from typing import Annotated

import typer

from reelcap.flows.cli.options import Cache, Command, Group, Json, console, print_json
from reelcap.flows.display.console import notices

SECONDS_A_DAY = 24 * 3600
Days = Annotated[
    float | None,
    typer.Option("--older-than", metavar="DAYS", min=0, help="Also remove models, captions and scores of this age."),
]
Streams = Annotated[
    list[str] | None, typer.Option("--features", metavar="NAME", help="Also remove a stream, by name or key.")
]
commands = typer.Typer(cls=Group, help="List, verify or prune the cache folder.", rich_markup_mode=None)


@commands.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, cache: Cache = None, json: Json = False) -> None:
    if context.invoked_subcommand is None:
        list_cache(cache, json)
    elif cache or json:
        context.fail(f"Put the options after {context.invoked_subcommand}.")


@commands.command("list", cls=Command)
def list_cache(cache: Cache = None, json: Json = False) -> None:
    """Show the stored features and stages, and the space that they and the weights take."""
    from rich import box
    from rich.filesize import decimal
    from rich.table import Column, Table

    from reelcap.pipeline.storage.folders import WEIGHTS_FOLDER, cache_folder
    from reelcap.pipeline.storage.stage_upkeep import list_stages, remembered_captions
    from reelcap.pipeline.storage.store_upkeep import list_store

    cache = cache_folder(cache)
    streams = list_store(cache)
    stages = list_stages(cache)
    weights = sum(path.lstat().st_size for path in (cache / WEIGHTS_FOLDER).rglob("*") if path.is_file())
    captioned, captions_bytes = remembered_captions(cache)
    if json:
        features = [
            asdict(stream) | {"identity": stream.identity.record(), "key": stream.identity.key} for stream in streams
        ]
        print_json(
            {
                "folder": str(cache),
                "features": features,
                "stages": [asdict(stage) for stage in stages],
                "weights_bytes": weights,
                "captioned_videos": captioned,
                "captions_bytes": captions_bytes,
            }
        )
        return
    table = Table(Column("What", overflow="fold"), "Holds", "Size", box=box.SIMPLE_HEAD, pad_edge=False)
    for stream in streams:
        holds = f"{stream.videos:,} videos, {stream.identity.steps} x {stream.width}"
        if stream.damaged_shards:
            holds += f", {stream.damaged_shards} damaged shards"
        table.add_row(stream.identity.key, holds, decimal(stream.size_bytes))
    for kind in dict.fromkeys(stage.kind for stage in stages):
        of_kind = [stage for stage in stages if stage.kind == kind]
        finished = sum(stage.finished for stage in of_kind)
        holds = f"{finished} finished"
        if finished < len(of_kind):
            holds += f", {len(of_kind) - finished} unfinished"
        table.add_row(f"{kind} stages", holds, decimal(sum(stage.size_bytes for stage in of_kind)))
    if captioned:
        table.add_row("captions", f"{captioned:,} videos", decimal(captions_bytes))
    table.add_row("weights", "", decimal(weights))
    console.print(str(cache), table, sep="\n")


@commands.command(cls=Command)
def verify(cache: Cache = None, json: Json = False) -> None:
    """Test every checksum, and put what is damaged out of the way. Exit status 1 if anything was."""
    from reelcap.pipeline.storage.folders import cache_folder
    from reelcap.pipeline.storage.stage_upkeep import verify_stages
    from reelcap.pipeline.storage.store_upkeep import verify_store

    cache = cache_folder(cache)
    damaged = [str(path) for path in [*verify_store(cache), *verify_stages(cache)]]
    if json:
        print_json({"damaged": damaged})
    else:
        for path in damaged:
            console.print(f"{path}: damaged. The next run that needs it makes it again.")
        console.print(f"{cache}: {len(damaged) or 'nothing'} damaged.")
    if damaged:
        raise typer.Exit(1)


@commands.command(cls=Command)
def prune(older_than: Days = None, features: Streams = None, cache: Cache = None, json: Json = False) -> None:
    """Remove damaged shards and what killed runs left long ago. Anything of use goes only if you name it."""
    from rich.filesize import decimal

    from reelcap.pipeline.storage.folders import cache_folder
    from reelcap.pipeline.storage.stage_upkeep import prune_captions, prune_stages
    from reelcap.pipeline.storage.store_upkeep import prune_store, remove_features

    cache = cache_folder(cache)
    removed = [remove_features(cache, name) for name in dict.fromkeys(features or [])]
    age = None if older_than is None else older_than * SECONDS_A_DAY
    removed += [prune_store(cache), prune_stages(cache, age), prune_captions(cache, age)]
    files = sum(part.files for part in removed)
    size = sum(part.size_bytes for part in removed)
    if json:
        print_json({"files": files, "size_bytes": size})
    else:
        console.print(f"{cache}: removed {files:,} files, {decimal(size)}.")
    if spared := sum(part.spared for part in removed):
        notices.print(f"{spared:,} stages stay, since running flows use them.")
