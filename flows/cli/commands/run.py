"""`reelcap run`"""

from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import (
    Cache,
    CaptionField,
    Captions,
    Limit,
    Out,
    Overrides,
    Overwrite,
    Plugins,
    Preset,
    Redo,
    VideoField,
    Videos,
)
from flows.cli.results import print_results

From = Annotated[Path | None, typer.Option("--from", metavar="RUN_DIR", help="Fine-tune an earlier run's model.")]


def run(
    preset: Preset,
    captions: Captions,
    out: Out,
    videos: Videos = None,
    overrides: Overrides = None,
    limit: Limit = None,
    start_from: From = None,
    overwrite: Overwrite = False,
    cache: Cache = None,
    plugins: Plugins = None,
    redo: Redo = None,
    video_field: VideoField = "",
    caption_field: CaptionField = "",
) -> None:
    """Extract features, train a captioner, score it and write a report."""
    from flows.cli.server import connect_to_prefect
    from pipeline.load_settings import load_recipe
    from pipeline.model_folder.card import model_folder
    from pipeline.plugins import load_plugins

    overrides = [*(overrides or []), *([f"limit={limit}"] if limit is not None else [])]
    if start_from:
        overrides.append(f"train.start_from={model_folder(start_from)}")
    load_plugins(plugins or ())
    load_recipe(preset, overrides)  # a mistake here should not wait for the server to start
    connect_to_prefect()
    from flows.main import end_to_end

    results = end_to_end(
        preset, captions, videos, out, overrides, cache, overwrite, plugins, redo, video_field, caption_field
    )
    print_results(results)
