"""`reelcap export`."""

from pathlib import Path
from typing import Annotated

import typer

from reelcap.flows.cli.options import Cache, CaptionField, Json, SomeCaptions, VideoField, console, print_json
from reelcap.flows.display.console import notices

Videos = Annotated[
    Path | None, typer.Option("--videos", metavar="DIR", help="The videos' folder, with its subfolders.")
]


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
    captions: SomeCaptions = None,
    video_field: VideoField = "",
    caption_field: CaptionField = "",
) -> None:
    """Write one stream's stored features as an HDF5 file keyed by video id."""
    from reelcap.data.atomic import require_folder
    from reelcap.data.settings import DataSettings
    from reelcap.data.video.files import find_videos
    from reelcap.pipeline.features.checked_dataset import fitted_dataset
    from reelcap.pipeline.features.exporting import export_features
    from reelcap.pipeline.storage.folders import cache_folder

    require_folder(out.parent)
    cache = cache_folder(cache)
    files = find_videos(videos) if videos else None
    spans = {}
    if captions and videos:
        settings = DataSettings(video_field=video_field, caption_field=caption_field)
        dataset, _ = fitted_dataset(captions, videos, cache, settings=settings)
        files = {clip.id: clip.path for clip in dataset.clips.values() if clip.path}
        spans = {clip.id: clip.span for clip in dataset.clips.values() if clip.span}
    exported = export_features(stream, steps, files, out, cache, overwrite, spans)
    missing = exported.missing
    if missing:
        notices.print(f"Left out {len(missing):,} videos that the store lacks, such as {missing[0]}.")
    if json:
        print_json({"out": str(out), "videos": exported.videos, "missing": missing})
    else:
        console.print(f"Wrote {exported.videos:,} videos at {exported.identity.steps} steps to {out}")
