"""Where an extractor's checkpoint is: at the path in the settings, else in its folder in the cache."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from reelcap.data.digests import file_digests
from reelcap.data.errors import InputError
from reelcap.extractors.hub.revisions import PINS, Revision
from reelcap.extractors.registry import hub_model, network_file, spec
from reelcap.extractors.sharded import SHARD_INDEX, WHOLE, shards
from reelcap.extractors.spec import Download, ExtractorError, HubFiles
from reelcap.models.spec import PretrainedError
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.storage.folders import WEIGHTS_FOLDER
from reelcap.pipeline.weights.download import fetch

SUFFIXES = {".safetensors", ".bin", ".pt", ".pth", ".pyth", ".pickle", ".ckpt"}


@contextmanager
def as_input_errors() -> Iterator[None]:
    try:
        yield
    except (ExtractorError, PretrainedError) as error:
        raise InputError(str(error)) from error


def weights_name(name: str) -> str:
    """Extractors that read the same checkpoint have the same one."""
    return spec(name).weights_of or name


def weights_folder(name: str, cache: Path, commit: str = "") -> Path:
    """A revision that is asked for, by `commit`, the name or a plug-in's source, has a folder of its own."""
    model, _, revision = weights_name(name).partition("@")
    if isinstance(source := spec(name).source, HubFiles):
        revision = source.repo.partition("@")[2]
    suffix = f"@{quote(commit or revision, safe='')}" if commit or revision else ""
    return cache / WEIGHTS_FOLDER / (re.sub(r"[^\w.-]|^\.", "--", model) + suffix)


def download_folder(name: str, settings: ExtractSettings, cache: Path) -> Path:
    """`weights_folder`, unless a saved model needs another revision than that folder has or would be given."""
    usual = weights_folder(name, cache)
    if not (recorded := settings.revisions.get(weights_name(name))):
        return usual
    exact, wanted = weights_folder(name, cache, recorded.commit), {usual / f: d for f, d in recorded.files.items()}
    held = file_digests(wanted, cache)
    is_default = "@" not in usual.name and any(pin.commit == recorded.commit for pin in PINS.values())
    return usual if held == wanted or (is_default and held.items() <= wanted.items() and not exact.exists()) else exact


def named_weights(name: str, settings: ExtractSettings) -> Path | None:
    """The file or folder that the user chose: in the settings, or in a name such as `hf:FOLDER`.

    A captioner's own extractor, `CAPTIONER:...`, is in the folder that is named for that captioner.
    """
    for key in (name, spec(name).weights_of, name.partition(":")[0]):
        if given := settings.weights.get(key):
            return Path(given).expanduser()
    return own_folder(hub_model(name))


def own_folder(model: str) -> Path | None:
    """The folder, if `model` is one and not a name on the hub."""
    path = Path(model).expanduser()
    return path if model and (path.is_absolute() or model.startswith(".") or path.is_dir()) else None


def find_weights(name: str, settings: ExtractSettings, cache: Path) -> Path | None:
    """The checkpoint, if it is on this machine. Imports no torch and asks no server."""
    named = named_weights(name, settings)
    if named is None:
        return checkpoint_in(name, download_folder(name, settings, cache))
    if found := named if named.is_file() else checkpoint_in(name, named):
        return found
    fault = f"holds no {' or '.join(spec(name).files)}" if named.is_dir() else "no such file or folder"
    if spec(name).tensors:
        raise InputError(f"{named}: {fault}. Name its folder with --set extract.weights.{name.split(':')[0]}=FOLDER.")
    raise InputError(f"{named}: {fault}. Name the checkpoint of {name} in the setting extract.weights.")


def lacks_weights(name: str, settings: ExtractSettings, cache: Path) -> bool:
    return bool(spec(name).files) and not find_weights(name, settings, cache)


def obtain_weights(name: str, settings: ExtractSettings, cache: Path) -> Path:
    if found := find_weights(name, settings, cache):
        return found
    otherwise = f"or name it with --set extract.weights.{name}=FILE"
    with as_input_errors():
        folder, recorded = download_folder(name, settings, cache), settings.revisions.get(weights_name(name))
        return fetch(weights_source(name), folder, otherwise, recorded)


def weights_source(name: str) -> Download | HubFiles:
    if (its := spec(name)).build:
        if not its.source:
            raise InputError(f"{name} needs its weights. Name them with --set extract.weights.{name}=FILE.")
        return its.source
    with as_input_errors():
        return network_file(name).source(name)


def weights_digest(name: str, checkpoint: Path, cache: Path) -> str:
    """The file's SHA-256. It also covers any shards, and any settings beside it that shape the network."""
    files = checkpoint_files(name, checkpoint)
    digests = file_digests(files, cache)
    for path in files:
        if path not in digests:
            raise InputError(f"{path}: missing or unreadable, and {name} needs it.")
    return _joined([digests[path] for path in files])


def revision_digest(name: str, revision: Revision) -> str:
    """What `weights_digest` would give once that revision had been fetched; empty if it has no weights of `name`."""
    digests, its = revision.files, spec(name)
    checkpoint = next((file for file in (*its.files, *digests) if file in digests), "")
    parts = sorted(file for file in digests if file.endswith(".safetensors")) if checkpoint == SHARD_INDEX else []
    files = [checkpoint, *parts, *its.configs]
    return _joined([digests[file] for file in files]) if digests.keys() >= set(files) else ""


def checkpoint_files(name: str, checkpoint: Path) -> list[Path]:
    with as_input_errors():
        return [checkpoint, *shards(checkpoint), *map(checkpoint.with_name, spec(name).configs)]


def _joined(digests: list[str]) -> str:
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def checkpoint_in(name: str, folder: Path) -> Path | None:
    """A file with a published name or the extractor's own, else the only checkpoint there."""
    if spec(name).tensors:  # where a lone file may be the first of several shards
        return whole_checkpoint(folder)
    checkpoints = sorted(path for path in folder.glob("*") if path.suffix in SUFFIXES and path.is_file())
    published = [folder / file for file in spec(name).files if folder / file in checkpoints]
    own = [path for path in checkpoints if path.stem == name]
    return next(iter(own + published), checkpoints[0] if len(checkpoints) == 1 else None)


def whole_checkpoint(folder: Path) -> Path | None:
    """`model.safetensors`, or the index of shards that are all there."""
    with as_input_errors():
        there = [path for path in (folder / WHOLE, folder / SHARD_INDEX) if path.is_file()]
        return next((path for path in there if all(part.is_file() for part in shards(path))), None)
