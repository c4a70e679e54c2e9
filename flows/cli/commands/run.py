"""`reelcap run`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reelcap.data.addresses import Address, is_address, location
from reelcap.data.errors import InputError
from reelcap.flows.cli.options import (
    Cache,
    CaptionField,
    Captions,
    DryRun,
    Limit,
    Overrides,
    Overwrite,
    Plugins,
    Redo,
    RemoteCache,
    RunOut,
    VideoField,
    Videos,
)
from reelcap.flows.cli.results import print_cost, print_results
from reelcap.flows.display.console import notices
from reelcap.pipeline.settings.names import PRESETS, names_in

if TYPE_CHECKING:
    from reelcap.pipeline.settings.loading import Recipe

Preset = Annotated[
    str,
    typer.Argument(
        metavar="PRESET|FILE.toml|URL", help=f"A preset ({', '.join(names_in(PRESETS))}) or a settings file."
    ),
]
From = Annotated[Path | None, typer.Option("--from", metavar="RUN_DIR|URL", help="Fine-tune an earlier run's model.")]


def run(
    preset: Preset,
    captions: Captions,
    out: RunOut,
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
    dry_run: DryRun = False,
    json: Annotated[bool, typer.Option("--json", help="With --dry-run: print JSON on standard output.")] = False,
    remote_cache: RemoteCache = None,
) -> None:
    """Extract features, train a captioner, score it and write a report."""
    from reelcap.data.settings import with_fields
    from reelcap.flows.cli.server import connect_to_prefect
    from reelcap.pipeline.model_folder.card import model_folder
    from reelcap.pipeline.model_folder.remote_run import with_starts
    from reelcap.pipeline.settings.loading import load_recipe
    from reelcap.pipeline.settings.plugins import load_plugins
    from reelcap.pipeline.storage.folders import cache_folder
    from reelcap.pipeline.storage.remote.copies import local_file
    from reelcap.pipeline.storage.remote.remote_cache import remote_cache_address

    overrides = list(overrides or [])
    if limit is not None:
        overrides.append(f"limit={limit}")
    if start_from:
        overrides.append(
            f"train.start_from={location(start_from) if is_address(start_from) else model_folder(start_from)}"
        )
    if isinstance(settings_file := location(preset), Address):  # such as the config.toml of the run to be fine-tuned
        preset = str(local_file(settings_file, cache_folder(cache)))
    if json and not dry_run:
        raise InputError("--json needs --dry-run. A run's own results are in its metrics.json.")
    load_plugins(plugins or ())
    recipe = load_recipe(preset, with_fields(overrides, video_field, caption_field))  # before the server starts
    recipe = with_starts(recipe, cache)
    if dry_run:
        if remote_cache_address(remote_cache):
            notices.print("A dry run does not look at the remote cache, which may spare much of this.", style="yellow")
        _dry_run(recipe, captions, videos, out, cache, overwrite, redo, json)
        return
    connect_to_prefect()
    from reelcap.flows.main import end_to_end

    results = end_to_end(
        preset,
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
        remote_cache,
    )
    print_results(results)


def _dry_run(
    recipe: "Recipe",
    captions: list[Path],
    videos: Path | None,
    out: Path,
    cache: Path | None,
    overwrite: bool,
    redo: Redo,
    json: bool,
) -> None:
    """Check the dataset and `out` as a run would, and print what is left to do and what it would cost."""
    from reelcap.pipeline.features.checked_dataset import checked_dataset
    from reelcap.pipeline.log import log
    from reelcap.pipeline.runs.costs.dry_run import dry_run
    from reelcap.pipeline.runs.folder import run_identity
    from reelcap.pipeline.runs.remote_folder import require_claimable_anywhere
    from reelcap.pipeline.storage.folders import cache_folder

    cache = cache_folder(cache)
    first = next(iter(recipe.values()))  # the models share their dataset's settings
    files = [location(file) for file in captions]
    dataset = checked_dataset(files, location(videos) if videos else None, cache, first.limit, settings=first.data)
    for note in dataset.notes:
        log.warning(note)
    require_claimable_anywhere(location(out), run_identity(recipe, dataset), overwrite, cache)
    print_cost(dry_run(recipe, dataset, cache, redo), cache, cache if is_address(out) else out, json)
