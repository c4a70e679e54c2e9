"""`reelcap evaluate`"""

from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import Cache, Captions, Limit, Overrides, Overwrite, RunFolder, Videos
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
) -> None:
    """Score a finished run's model on a dataset."""
    from flows.server.launch import prefect_server
    from pipeline.captioning.card import model_folders

    model_folders(run)  # a mistake here should not wait for the server to start
    with prefect_server():
        from flows import main

        print_results(
            main.evaluate(run, captions, videos, out, [f"limit={limit or 0}", *(overrides or [])], cache, overwrite)
        )
