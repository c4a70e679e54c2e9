"""`reelcap export`."""

from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import Cache, Json, Videos, console, print_json
from flows.display.console import notices


def export(
    stream: Annotated[str, typer.Argument(metavar="STREAM", help="An extractor's name, an import's, or a store key.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE.h5", help="The file to write.")],
    videos: Videos = None,
    steps: Annotated[
        int | None, typer.Option("--steps", metavar="N", help="Which grid, if several are stored.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    cache: Cache = None,
    json: Json = False,
) -> None:
    """Write one stream's stored features as an HDF5 file keyed by video id."""
    from data.atomic import require_folder
    from data.video.files import find_videos
    from pipeline.cache.folders import cache_folder
    from pipeline.features.exporting import export_features

    require_folder(out.parent)
    exported = export_features(
        stream, steps, find_videos(videos) if videos else None, out, cache_folder(cache), overwrite
    )
    if missing := exported.missing:
        notices.print(f"Left out {len(missing):,} videos that the store lacks, such as {missing[0]}.")
    if json:
        print_json({"out": str(out), "videos": exported.videos, "missing": missing})
    else:
        console.print(f"Wrote {exported.videos:,} videos at {exported.identity.steps} steps to {out}")
