"""`reelcap evaluate`"""

from pathlib import Path
from typing import Annotated

import typer

from reelcap.flows.cli.options import (
    Cache,
    CaptionField,
    Captions,
    Frames,
    Limit,
    ModelName,
    ModelServer,
    Overrides,
    Overwrite,
    Plugins,
    Prompt,
    Redo,
    RemoteCache,
    VideoField,
    Videos,
)
from reelcap.flows.cli.results import print_results

Run = Annotated[str | None, typer.Argument(metavar="[RUN_DIR|URL]", help="The folder of a finished run.")]
Out = Annotated[Path | None, typer.Option("--out", metavar="DIR|URL", help="Where the results go; else a new folder.")]


def evaluate(
    captions: Captions,
    run: Run = None,
    videos: Videos = None,
    out: Out = None,
    overrides: Overrides = None,
    limit: Limit = None,
    overwrite: Overwrite = False,
    cache: Cache = None,
    plugins: Plugins = None,
    redo: Redo = None,
    video_field: VideoField = "",
    caption_field: CaptionField = "",
    model: ModelName = None,
    server: ModelServer = None,
    prompt: Prompt = None,
    frames: Frames = None,
    remote_cache: RemoteCache = None,
) -> None:
    """Score a finished run's model on a dataset, or else the pretrained captioner, another model or a server."""
    from reelcap.data.addresses import location
    from reelcap.flows.cli.server import connect_to_prefect
    from reelcap.pipeline.captioning.backends.settings import Choice, model_and_settings, require_run_alone
    from reelcap.pipeline.model_folder.card import ModelCard, model_folders
    from reelcap.pipeline.model_folder.remote_run import local_run
    from reelcap.pipeline.model_folder.settings import is_untrained
    from reelcap.pipeline.settings.plugins import load_plugins

    load_plugins(plugins or ())
    trained = None if run is None or is_untrained(run) else location(run)
    choice = Choice(trained, model, server, prompt, frames, overrides or ())
    # These only check the model, so that a mistake does not wait for Prefect to start.
    if trained:
        require_run_alone(choice)
        for folder in model_folders(Path(local_run(trained, cache))).values():
            ModelCard.load(folder)
    else:
        model_and_settings(choice)
    connect_to_prefect()
    from reelcap.flows import main

    overrides = [f"limit={limit or 0}", *(overrides or [])]
    results = main.evaluate(
        trained,
        list(captions),
        videos,
        out,
        overrides,
        cache,
        overwrite,
        plugins,
        redo,
        video_field,
        caption_field,
        model,
        server,
        prompt,
        frames,
        remote_cache,
    )
    print_results(results)
