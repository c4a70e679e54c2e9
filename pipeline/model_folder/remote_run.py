"""A run at an address. What is needed to use it is copied to the cache, and from there it is a run like any other."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from reelcap.data.addresses import Address, is_address, location
from reelcap.data.errors import InputError
from reelcap.pipeline.model_folder.card import CARD, CONFIG
from reelcap.pipeline.model_folder.settings import with_start_revisions
from reelcap.pipeline.settings.loading import Recipe
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.storage.folders import cache_folder
from reelcap.pipeline.storage.output_folder import LEDGER, UPLOADS, OutputFolder
from reelcap.pipeline.storage.remote import bucket
from reelcap.pipeline.storage.remote.copies import local_folder

T = TypeVar("T")

_NEEDED = re.compile(r"([^/]+/)?(model/[^/]+|config\.toml|predictions\.json|metrics\.json)")
"""The files that any command reads of a run with one model or several."""


def local_run(run: T, cache: str | Path | None = None) -> T | Path:
    """The cache's copy of a run, if `run` is an address. Anything else comes back as it is."""
    if not is_address(run):
        return run
    address = Address(location(str(run)))
    remote = bucket.list_files(address)
    has_ledger = LEDGER in remote.files
    if not has_ledger and any(name.startswith(f"{UPLOADS}/") for name in remote.files):
        raise InputError(f"{address}: its upload has not finished. Wait for it, or repeat the command that made it.")
    is_model_folder = CARD in remote.files
    needed = {name for name in remote.files if _NEEDED.fullmatch(name) or (is_model_folder and "/" not in name)}
    if not needed:
        raise InputError(f"{address}: not a finished run's folder (it has no model/{CARD}). Give the --out of a run.")
    folder = local_folder(remote, {*needed, LEDGER}.__contains__, cache_folder(cache))
    if has_ledger:
        _require_as_written(folder, [folder / name for name in sorted(needed)])
    return folder


def with_local_starts(models: Mapping[str, Settings], cache: str | Path | None = None) -> Recipe:
    """The models' settings, with the cache's copy in place of each address of a run that is to be fine-tuned."""
    runs = {run: str(local_run(run, cache)) for run in {settings.train.start_from for settings in models.values()}}
    return {
        name: replace(settings, train=replace(settings.train, start_from=runs[settings.train.start_from]))
        for name, settings in models.items()
    }


def with_starts(models: Mapping[str, Settings], cache: str | Path | None) -> Recipe:
    """The models' settings for training: with a local copy and the revisions of any run that they fine-tune."""
    return with_start_revisions(with_local_starts(models, cache))


def _require_as_written(folder: Path, paths: list[Path]) -> None:
    """Refuse a run that has a file of another upload. Its settings may differ, since users may edit those."""
    ledger = OutputFolder(folder, "", overwrite=False, may_replace=())
    for path in paths:
        if path.name != CONFIG and ledger.knows(path) and not ledger.is_recorded(path):
            raise InputError(f"{path}: damaged, or from another run. Repeat the command that made it.")
