"""`reelcap extract`"""

from pathlib import Path
from typing import Annotated

import typer

from reelcap.flows.cli.options import (
    Cache,
    CaptionField,
    Json,
    Overrides,
    Plugins,
    Preset,
    Redo,
    RemoteCache,
    Shard,
    VideoField,
    console,
    print_json,
)

Videos = Annotated[Path, typer.Option("--videos", metavar="DIR|URL", help="The videos' folder, with its subfolders.")]
SomeCaptions = Annotated[
    list[Path] | None,
    typer.Option("--captions", metavar="FILE|URL...", help="Caption files, for their spans of the videos."),
]


def extract(
    preset: Preset,
    videos: Videos,
    overrides: Overrides = None,
    cache: Cache = None,
    json: Json = False,
    plugins: Plugins = None,
    redo: Redo = None,
    captions: SomeCaptions = None,
    video_field: VideoField = "",
    caption_field: CaptionField = "",
    shard: Shard = None,
    remote_cache: RemoteCache = None,
) -> None:
    """Store the features of a folder's videos, and no more."""
    from reelcap.data.addresses import is_address
    from reelcap.data.datasets.share import Share
    from reelcap.data.errors import InputError
    from reelcap.data.video.files import find_videos, without_videos
    from reelcap.flows.cli.server import connect_to_prefect
    from reelcap.pipeline.settings.loading import load_recipe
    from reelcap.pipeline.settings.plugins import load_plugins

    Share.named(shard)
    load_plugins(plugins or ())
    load_recipe(preset, overrides or ())  # a mistake here should not wait for the server to start
    if not is_address(videos) and not find_videos(videos):
        raise InputError(f"{videos}: {without_videos(videos)}.")
    connect_to_prefect()
    from reelcap.flows import main

    result = main.extract(
        preset,
        videos,
        overrides,
        cache,
        plugins=plugins,
        redo=redo,
        captions=list(captions or ()),
        video_field=video_field,
        caption_field=caption_field,
        shard=shard,
        remote_cache=remote_cache,
    )
    if json:
        failed = [{"video": failure.path, "reason": failure.reason} for failure in result.failed]
        print_json({"extracted": result.extracted, "cached": result.cached, "failed": failed})
    else:
        console.print(f"{result.extracted} videos extracted, {result.cached} cached, {len(result.failed)} failed.")
    if result.failed and not result.extracted and not result.cached:
        raise typer.Exit(2)
