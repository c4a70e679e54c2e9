"""`reelcap doctor`"""

from dataclasses import asdict
from typing import Annotated

import typer

from reelcap.flows.cli.options import Cache, Json, Overrides, Plugins, console, print_json

_STYLES = {"ok": "green", "missing": "yellow", "broken": "red"}
OnePreset = Annotated[
    str | None, typer.Argument(metavar="[PRESET|FILE.toml]", help="Check what this needs; by default, every preset.")
]


def doctor(
    preset: OnePreset = None,
    overrides: Overrides = None,
    cache: Cache = None,
    json: Json = False,
    plugins: Plugins = None,
) -> None:
    """Check the device, Java, decoders, cache and weights. Exit status 1 if something would stop a run."""
    from reelcap.pipeline.settings.loading import PRESETS, load_recipe, names_in
    from reelcap.pipeline.settings.plugins import load_plugins
    from reelcap.pipeline.storage.folders import cache_folder
    from reelcap.pipeline.tools.doctor import examine

    load_plugins(plugins or ())
    presets = [preset] if preset else names_in(PRESETS)
    recipes = {name: load_recipe(name, overrides or []) for name in presets}
    findings = list(examine(recipes, cache_folder(cache)))
    if json:
        print_json([asdict(finding) for finding in findings])
    else:
        for finding in findings:
            console.print(f"{finding.state:<9}", style=_STYLES[finding.state], end="")
            console.print(f"{finding.subject}: {finding.found}")
            if finding.fix:
                console.print(f"{'':<9}{finding.fix}", style="dim")
    if any(finding.state == "broken" for finding in findings):
        raise typer.Exit(1)
