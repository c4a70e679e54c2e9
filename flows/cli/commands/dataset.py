"""`reelcap dataset`"""

from rich.table import Table

from flows.cli.options import Cache, Captions, Json, Videos, console, print_json


def dataset(captions: Captions, videos: Videos = None, cache: Cache = None, json: Json = False) -> None:
    """Count a dataset's videos, captions and splits, and list what is wrong with it."""
    from data.datasets.check import check_dataset
    from data.datasets.dataset import load_dataset
    from data.digests import file_digests
    from pipeline.cache.folders import cache_folder

    loaded = load_dataset(captions, videos)
    paths = [clip.path for clip in loaded.clips.values() if clip.path]
    summary = check_dataset(loaded, file_digests(paths, cache_folder(cache)) if paths else None)
    if json:
        print_json(summary.to_json())
        return

    for path, form in summary.files.items():
        console.print(f"{path}: {form}")
    table = Table("Split", "Videos", "Captions", *(["With a file"] if videos else []))
    for name, clips in {split: loaded.split(split) for split in summary.splits}.items():
        counts = [len(clips), sum(len(clip.captions) for clip in clips), sum(1 for clip in clips if clip.path)]
        table.add_row(name, *(f"{count:,}" for count in counts[: len(table.columns) - 1]))
    console.print(table)
    console.print(f"{summary.videos:,} videos and {summary.captions:,} captions, divided by {summary.split_origin}.")
    console.print(f"{summary.words_per_caption} words a caption; {summary.vocabulary:,} different words in train.")
    for warning in summary.warnings:
        console.print(f"Warning: {warning}", style="yellow")
    for error in summary.errors:
        console.print(f"Stops training: {error}", style="red")
