"""`reelcap fetch`"""

from typing import Annotated

import typer

from reelcap.flows.cli.options import Cache, Overrides, Plugins, console

Target = Annotated[
    str, typer.Argument(metavar="PRESET|FILE.toml|RUN_DIR|URL", help="What will be run, or a run to caption with.")
]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="The model that `caption --model` will use.")]
Server = Annotated[
    str | None, typer.Option(metavar="URL", help="`caption --server` will be used, so fetch no captioner.")
]
Speech = Annotated[bool, typer.Option("--speech", help="Also fetch Whisper, for `caption --speech`.")]
Match = Annotated[bool, typer.Option("--match", help="Also fetch SigLIP, for `caption --match` and `search`.")]


def fetch(
    target: Target = "pretrained",
    model: Model = None,
    server: Server = None,
    speech: Speech = False,
    match: Match = False,
    overrides: Overrides = None,
    cache: Cache = None,
    plugins: Plugins = None,
) -> None:
    """Download weights and word vectors now, for a machine that will have no internet."""
    from reelcap.data.errors import InputError
    from reelcap.pipeline.model_folder.remote_run import local_run
    from reelcap.pipeline.settings.plugins import load_plugins
    from reelcap.pipeline.storage.folders import cache_folder
    from reelcap.pipeline.tools.fetch import fetch_all

    load_plugins(plugins or ())
    target = str(local_run(target, cache))
    fetched = fetch_all(target, overrides or [], cache_folder(cache), model, server, speech, match)
    for name, path in fetched.files:
        console.print(f"{name}: {path}")
    if fetched.failures:
        raise InputError("\n".join(fetched.failures))
    if not fetched.caveats:
        console.print(f"{model or target} now needs no network, with the cache at {cache_folder(cache)}.")
        return
    console.print(f"What was asked for is in the cache at {cache_folder(cache)}.")
    for caveat in fetched.caveats:
        console.print(caveat)
