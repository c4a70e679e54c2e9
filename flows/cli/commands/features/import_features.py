"""`reelcap import`."""

from pathlib import Path
from typing import Annotated

import typer

from reelcap.flows.cli.options import Cache, CaptionField, Json, SomeCaptions, VideoField, console, print_json
from reelcap.flows.display.console import notices

PAPER_STEPS = [80, 60]


def import_features(
    sources: Annotated[
        list[Path], typer.Argument(metavar="FILE_OR_DIR...", help=".npy, .npz or HDF5 files, or folders of them.")
    ],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="What to call the stream in the settings.")],
    steps: Annotated[
        list[int] | None,
        typer.Option("--steps", metavar="N", help="Steps on the grid; repeatable. Default: 80 and 60."),
    ] = None,
    key: Annotated[
        str | None, typer.Option("--key", metavar="NAME", help="Which array, where there are several.")
    ] = None,
    ids: Annotated[
        Path | None, typer.Option("--ids", metavar="FILE", help="A video id a line, for one array of all videos.")
    ] = None,
    trim_padding: Annotated[
        bool | None,
        typer.Option(
            "--trim-padding/--keep-zeros", help="Whether rows of zeros at the end are padding.", show_default=False
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier import of this name.")] = False,
    cache: Cache = None,
    json: Json = False,
    captions: SomeCaptions = None,
    rows_per_second: Annotated[
        float | None, typer.Option(metavar="N", help="To cut spans, where the caption files give no `duration`.")
    ] = None,
    video_field: VideoField = "",
    caption_field: CaptionField = "",
) -> None:
    """Take features made elsewhere into the store, so that training needs no videos."""
    from reelcap.data.datasets.dataset import load_dataset
    from reelcap.data.ids import counted_note
    from reelcap.data.settings import DataSettings
    from reelcap.pipeline.features import importing
    from reelcap.pipeline.storage.folders import cache_folder

    settings = DataSettings(video_field=video_field, caption_field=caption_field)
    clips = list(load_dataset(captions, None, settings=settings).clips.values()) if captions else []
    imported = importing.import_features(
        sources,
        name,
        steps or PAPER_STEPS,
        cache_folder(cache),
        key=key,
        ids_file=ids,
        trim_padding=trim_padding,
        overwrite=overwrite,
        clips=clips,
        rows_per_second=rows_per_second,
    )
    for note in counted_note("Spans that begin after the end of their video, left out", imported.outside):
        notices.print(note)
    grids = [identity.steps for identity in imported.identities]
    if json:
        print_json({"name": name, "videos": imported.videos, "width": imported.width, "steps": grids})
    else:
        console.print(
            f"Imported {imported.videos:,} videos, {imported.width} wide, at {' and '.join(map(str, grids))} steps. "
            f"Use {name} as a stream."
        )
