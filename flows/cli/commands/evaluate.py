"""`reelcap evaluate`"""

from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import Cache, Captions, Limit, Overrides, Overwrite, Plugins, Redo, RunFolder, Videos
from flows.cli.results import print_results

Out = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="Where the results go; else a new folder.")]


def evaluate(
    run: RunFolder,
    captions: Captions,
    videos: Videos = None,
    out: Out = None,
    overrides: Overrides = None,
    limit: Limit = None,
    overwrite: Overwrite = False,
    cache: Cache = None,
    plugins: Plugins = None,
    redo: Redo = None,
) -> None:
    """Score a finished run's model on a dataset."""
    from flows.cli.server import connect_to_prefect
    from pipeline.captioning.card import ModelCard, model_folders
    from pipeline.plugins import load_plugins

    load_plugins(plugins or ())
    for folder in model_folders(run).values():
        ModelCard.load(folder)  # a mistake here should not wait for the server to start
    connect_to_prefect()
    from flows import main

    overrides = [f"limit={limit or 0}", *(overrides or [])]
    results = main.evaluate(run, captions, videos, out, overrides, cache, overwrite, plugins, redo)
    print_results(results)
