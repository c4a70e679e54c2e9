"""Where an extractor's checkpoint is: at the path in the settings, else in its folder in the cache."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from data.digests import file_digests
from data.errors import InputError
from extractors.registry import HUB_CONFIGS, HUB_PREFIX, network_file, spec
from extractors.spec import Download, ExtractorError, HubFiles
from pipeline.cache.files import WEIGHTS_FOLDER
from pipeline.settings.extract import ExtractSettings
from pipeline.weights.download import fetch

SUFFIXES = {".safetensors", ".bin", ".pt", ".pth", ".pyth", ".pickle", ".ckpt"}


@contextmanager
def as_input_errors() -> Iterator[None]:
    try:
        yield
    except ExtractorError as error:
        raise InputError(str(error)) from error


def weights_folder(name: str, cache: Path) -> Path:
    return cache / WEIGHTS_FOLDER / re.sub(r"[^\w.-]|^\.", "--", spec(name).weights_of or name)


def named_weights(name: str, settings: ExtractSettings) -> Path | None:
    """The file or folder that the user chose, in the settings or in an `hf:` name."""
    if given := settings.weights.get(name) or settings.weights.get(spec(name).weights_of):
        return Path(given).expanduser()
    if name.startswith(HUB_PREFIX):
        given = name.removeprefix(HUB_PREFIX)
        path = Path(given).expanduser()
        if path.is_absolute() or given.startswith(".") or path.is_dir():
            return path
    return None


def find_weights(name: str, settings: ExtractSettings, cache: Path) -> Path | None:
    """The checkpoint, if it is on this machine. Imports no torch and asks no server."""
    named = named_weights(name, settings)
    if named is None:
        return _in_folder(name, weights_folder(name, cache))
    if found := named if named.is_file() else _in_folder(name, named):
        return found
    fault = f"holds no {' or '.join(spec(name).files)}" if named.is_dir() else "no such file or folder"
    raise InputError(f"{named}: {fault}. Name the checkpoint of {name} in the setting extract.weights.")


def obtain_weights(name: str, settings: ExtractSettings, cache: Path) -> Path:
    if found := find_weights(name, settings, cache):
        return found
    otherwise = f"or name it with --set extract.weights.{name}=FILE"
    return fetch(weights_source(name), weights_folder(name, cache), otherwise)


def weights_source(name: str) -> Download | HubFiles:
    if (its := spec(name)).build:
        if not its.source:
            raise InputError(f"{name} needs its weights. Name them with --set extract.weights.{name}=FILE.")
        return its.source
    with as_input_errors():
        return network_file(name).source(name)


def weights_digest(name: str, checkpoint: Path, cache: Path) -> str:
    """The file's SHA-256. An `hf:` encoder's also covers the settings beside it, which shape the network."""
    configs = [checkpoint.with_name(file) for file in HUB_CONFIGS] if name.startswith(HUB_PREFIX) else []
    digests = file_digests([checkpoint, *configs], cache)
    for path in (checkpoint, *configs):
        if path not in digests:
            raise InputError(f"{path}: missing or unreadable, and {name} needs it.")
    if not configs:
        return digests[checkpoint]
    return hashlib.sha256("".join(digests[path] for path in (checkpoint, *configs)).encode()).hexdigest()


def _in_folder(name: str, folder: Path) -> Path | None:
    """A file with a published name or the extractor's own, else the only checkpoint there."""
    checkpoints = sorted(path for path in folder.glob("*") if path.suffix in SUFFIXES and path.is_file())
    published = [folder / file for file in spec(name).files if folder / file in checkpoints]
    own = [path for path in checkpoints if path.stem == name]
    return next(iter(own + published), checkpoints[0] if len(checkpoints) == 1 else None)
