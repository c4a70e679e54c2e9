"""`reelcap dataset`"""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from reelcap.flows.cli.options import (
    Cache,
    CaptionField,
    Captions,
    Json,
    Overrides,
    Plugins,
    RemoteCache,
    VideoField,
    Videos,
    console,
    print_json,
)

if TYPE_CHECKING:
    from reelcap.data.datasets.check import DatasetSummary
    from reelcap.data.datasets.dataset import Dataset


def dataset(
    captions: Captions,
    videos: Videos = None,
    preset: Annotated[
        str | None, typer.Option(metavar="PRESET|FILE.toml", help="Check as a run of this would.")
    ] = None,
    overrides: Overrides = None,
    cache: Cache = None,
    plugins: Plugins = None,
    video_field: VideoField = "",
    caption_field: CaptionField = "",
    json: Json = False,
    remote_cache: RemoteCache = None,
) -> None:
    """Count a dataset's videos, captions and splits, and list its faults. Exit status 1 if one stops training."""
    from reelcap.data.addresses import location
    from reelcap.data.datasets.check import check_dataset
    from reelcap.data.settings import with_fields
    from reelcap.pipeline.features.checked_dataset import fitted_dataset
    from reelcap.pipeline.settings.loading import load_recipe
    from reelcap.pipeline.settings.plugins import load_plugins
    from reelcap.pipeline.storage.folders import cache_folder
    from reelcap.pipeline.storage.remote.remote_cache import open_remote_cache
    from reelcap.pipeline.training.cut_captions import cut_captions_note, cuts_by_limit

    load_plugins(plugins or ())
    overrides = with_fields(overrides, video_field, caption_field)
    models = list(load_recipe(preset or "laptop-sbat", overrides).values())
    first = models[0]  # the models share their dataset's settings
    cache = cache_folder(cache)
    remote = open_remote_cache(remote_cache, cache)
    files = [location(file) for file in captions]
    folder = location(videos) if videos else None
    loaded, digests = fitted_dataset(files, folder, cache, first.limit, first.data, download_new=True)
    if remote:
        remote.features.push_records()
    summary = check_dataset(loaded, digests)
    cuts = cuts_by_limit(loaded, summary.lengths, models)
    training_captions = sum(len(clip.captions) for clip in loaded.split("train"))
    summary.warnings.extend(cut_captions_note(count, training_captions, limit) for limit, count in cuts.items())
    if json:
        print_json(summary.to_json() | {"cut": cuts})
    else:
        _print_summary(loaded, summary, has_videos=bool(videos))
    if summary.errors:
        raise typer.Exit(1)


def _print_summary(loaded: "Dataset", summary: "DatasetSummary", has_videos: bool) -> None:
    """Print the caption files' forms, a table of the splits, the totals, and the faults."""
    for path, form in list(summary.files.items())[:20]:
        console.print(f"{path}: {form}")
    spans = sum(1 for clip in loaded.clips.values() if clip.span)
    table = Table("Split", "Clips" if spans else "Videos", "Captions")
    if has_videos:
        table.add_column("With a file")
    for split in summary.splits:
        clips = loaded.split(split)
        counts = [len(clips), sum(len(clip.captions) for clip in clips)]
        if has_videos:
            counts.append(sum(1 for clip in clips if clip.path))
        table.add_row(split, *(f"{count:,}" for count in counts))
    console.print(table)
    videos_text = f"{summary.videos:,} videos"
    if spans:
        videos_text += f", {spans:,} spans"
    console.print(f"{videos_text} and {summary.captions:,} captions, divided by {summary.split_origin}.")
    console.print(
        f"{summary.words_per_caption} words a caption, at most {summary.longest_caption}; "
        f"{summary.vocabulary:,} different words in train."
    )
    for warning in summary.warnings:
        console.print(f"Warning: {warning}", style="yellow")
    for error in summary.errors:
        console.print(f"Stops training: {error}", style="red")
