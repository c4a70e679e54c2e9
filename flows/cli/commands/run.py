"""`reelcap run`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reelcap.data.errors import InputError
from reelcap.flows.cli.options import (
    Cache,
    CaptionField,
    Captions,
    DryRun,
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
from reelcap.flows.cli.results import print_cost, print_results

if TYPE_CHECKING:
    from reelcap.pipeline.settings.loading import Recipe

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
    dry_run: DryRun = False,
    json: Annotated[bool, typer.Option("--json", help="With --dry-run: print JSON on standard output.")] = False,
) -> None:
    """Extract features, train a captioner, score it and write a report."""
    from reelcap.data.settings import with_fields
    from reelcap.flows.cli.server import connect_to_prefect
    from reelcap.pipeline.model_folder.card import model_folder
    from reelcap.pipeline.model_folder.settings import with_start_revisions
    from reelcap.pipeline.settings.loading import load_recipe
    from reelcap.pipeline.settings.plugins import load_plugins

    overrides = list(overrides or [])
    if limit is not None:
        overrides.append(f"limit={limit}")
    if start_from:
        overrides.append(f"train.start_from={model_folder(start_from)}")
    if json and not dry_run:
        raise InputError("--json needs --dry-run. A run's own results are in its metrics.json.")
    load_plugins(plugins or ())
    recipe = load_recipe(preset, with_fields(overrides, video_field, caption_field))  # before the server starts
    recipe = with_start_revisions(recipe)
    if dry_run:
        _dry_run(recipe, captions, videos, out, cache, overwrite, redo, json)
        return
    connect_to_prefect()
    from reelcap.flows.main import end_to_end

    results = end_to_end(
        preset, captions, videos, out, overrides, cache, overwrite, plugins, redo, video_field, caption_field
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
    from reelcap.pipeline.runs.folder import require_claimable, run_identity
    from reelcap.pipeline.storage.folders import cache_folder

    cache = cache_folder(cache)
    first = next(iter(recipe.values()))  # the models share their dataset's settings
    dataset = checked_dataset(captions, videos, cache, first.limit, settings=first.data)
    for note in dataset.notes:
        log.warning(note)
    require_claimable(out, run_identity(recipe, dataset), overwrite)
    print_cost(dry_run(recipe, dataset, cache, redo), cache, out, json)
