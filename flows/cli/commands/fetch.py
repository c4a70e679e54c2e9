"""`reelcap fetch`"""

from typing import Annotated

import typer

from reelcap.flows.cli.options import Cache, Overrides, Plugins, console

Target = Annotated[
    str, typer.Argument(metavar="PRESET|FILE.toml|RUN_DIR", help="What will be run, or a run to caption with.")
]
Model = Annotated[
    str | None, typer.Option(metavar="NAME", help="The model on the hub that `caption --model` will use.")
]


def fetch(
    target: Target = "pretrained",
    model: Model = None,
    overrides: Overrides = None,
    cache: Cache = None,
    plugins: Plugins = None,
) -> None:
    """Download weights and word vectors now, for a machine that will have no internet."""
    from reelcap.data.errors import InputError
    from reelcap.pipeline.settings.plugins import load_plugins
    from reelcap.pipeline.storage.folders import cache_folder
    from reelcap.pipeline.tools.fetch import fetch_all

    load_plugins(plugins or ())
    fetched = fetch_all(target, overrides or [], cache_folder(cache), model)
    for name, path in fetched.files:
        console.print(f"{name}: {path}")
    if fetched.failures:
        raise InputError("\n".join(fetched.failures))
    console.print(f"{model or target} now needs no network, with the cache at {cache_folder(cache)}.")
