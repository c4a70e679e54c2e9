"""Where an extractor's checkpoint is: at the path in the settings, else in its folder in the cache."""

import hashlib
import re
from functools import partial
from pathlib import Path
from urllib.parse import quote

from reelcap.data.digests import file_digests
from reelcap.data.errors import InputError
from reelcap.extractors.hub.files import config_beside, config_names
from reelcap.extractors.hub.revisions import PINS, Revision
from reelcap.extractors.registry import hub_model, network_file, spec
from reelcap.extractors.sharded import SHARD_INDEX, WHOLE, shards
from reelcap.extractors.spec import HubFiles
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.storage.folders import WEIGHTS_FOLDER
from reelcap.pipeline.weights.download import Source
from reelcap.pipeline.weights.errors import as_input_errors
from reelcap.pipeline.weights.record import Weights

SUFFIXES = {".safetensors", ".bin", ".pt", ".pth", ".pyth", ".pickle", ".ckpt"}


def extractor_weights(name: str, settings: ExtractSettings, cache: Path) -> Weights:
    """The checkpoint of the extractor `name`."""
    return Weights(
        name=name,
        location=named_weights(name, settings) or download_folder(name, settings, cache),
        setting=f"extract.weights.{name}",
        otherwise=f"or name it with --set extract.weights.{name}=FILE",
        find=partial(find_weights, name, settings, cache),
        source=partial(weights_source, name),
        revision=settings.revisions.get(weights_name(name)),
        files=partial(checkpoint_files, name),
    )


def obtain_weights(name: str, settings: ExtractSettings, cache: Path) -> Path:
    """The checkpoint of the extractor `name`, downloaded first if this machine lacks it."""
    return extractor_weights(name, settings, cache).obtain()


def lacks_weights(name: str, settings: ExtractSettings, cache: Path) -> bool:
    """Whether the extractor `name` has weights, and they are not on this machine."""
    return bool(spec(name).files) and not find_weights(name, settings, cache)


def find_weights(name: str, settings: ExtractSettings, cache: Path) -> Path | None:
    """The checkpoint of the extractor `name`, if it is on this machine. Imports no torch and asks no server."""
    own_copy = named_weights(name, settings)
    if own_copy is None:
        return checkpoint_in(name, download_folder(name, settings, cache))
    if own_copy.is_file():
        return own_copy
    if checkpoint := checkpoint_in(name, own_copy):
        return checkpoint
    fault = f"holds no {' or '.join(spec(name).files)}" if own_copy.is_dir() else "no such file or folder"
    if spec(name).tensors:
        captioner = name.partition(":")[0]
        raise InputError(f"{own_copy}: {fault}. Name its folder with --set extract.weights.{captioner}=FOLDER.")
    raise InputError(f"{own_copy}: {fault}. Name the checkpoint of {name} in the setting extract.weights.")


def weights_source(name: str) -> Source:
    """Where the weights of the extractor `name` are published."""
    extractor = spec(name)
    is_built_in = not extractor.build
    if is_built_in:
        with as_input_errors():
            return network_file(name).source(name)
    if not extractor.source:
        raise InputError(f"{name} needs its weights. Name them with --set extract.weights.{name}=FILE.")
    return extractor.source


def weights_name(name: str) -> str:
    """The name of the weights of the extractor `name`. Extractors that read the same checkpoint share it."""
    return spec(name).weights_of or name


def weights_folder(name: str, cache: Path, commit: str = "") -> Path:
    """The folder of the cache for the weights of an extractor or a model on the hub.

    A revision that is asked for, by `commit`, the name or a plug-in's source, has a folder of its own.
    """
    model, _, revision = weights_name(name).partition("@")
    source = spec(name).source
    if isinstance(source, HubFiles):
        revision = source.repo.partition("@")[2]
    folder_name = re.sub(r"[^\w.-]|^\.", "--", model)
    if commit or revision:
        folder_name += f"@{quote(commit or revision, safe='')}"
    return cache / WEIGHTS_FOLDER / folder_name


def download_folder(name: str, settings: ExtractSettings, cache: Path) -> Path:
    """The folder of the cache for the weights `name`, at the revision that a saved model has recorded, if one has.

    That is their usual folder if it holds the revision's files or would be given them, and else one for the revision.
    """
    usual = weights_folder(name, cache)
    recorded = settings.revisions.get(weights_name(name))
    if not recorded:
        return usual
    wanted = {usual / file: digest for file, digest in recorded.files.items()}
    held = file_digests(wanted, cache)
    if held == wanted:
        return usual
    of_revision = weights_folder(name, cache, recorded.commit)
    is_pinned_default = "@" not in usual.name and any(pin.commit == recorded.commit for pin in PINS.values())
    holds_no_other_files = held.items() <= wanted.items()
    if is_pinned_default and holds_no_other_files and not of_revision.exists():
        return usual
    return of_revision


def named_weights(name: str, settings: ExtractSettings) -> Path | None:
    """The file or folder that the user chose for an extractor: in the settings, or in a name such as `hf:FOLDER`.

    A captioner's own extractor, `CAPTIONER:...`, is in the folder that is named for that captioner.
    """
    for key in (name, spec(name).weights_of, name.partition(":")[0]):
        if path := settings.weights.get(key):
            return Path(path).expanduser()
    return own_folder(hub_model(name))


def own_folder(model: str) -> Path | None:
    """The folder, if `model` is one and not a name on the hub."""
    if not model:
        return None
    path = Path(model).expanduser()
    return path if path.is_absolute() or model.startswith(".") or path.is_dir() else None


def checkpoint_in(name: str, folder: Path) -> Path | None:
    """The extractor's checkpoint in `folder`: a file of its own name or a published one, else the only one there."""
    if spec(name).tensors:  # part of a larger model, where a lone file may be the first of several shards
        return whole_checkpoint(folder)
    checkpoints = sorted(path for path in folder.glob("*") if path.suffix in SUFFIXES and path.is_file())
    with_own_name = [path for path in checkpoints if path.stem == name]
    with_published_name = [folder / file for file in spec(name).files if folder / file in checkpoints]
    if recognised := with_own_name + with_published_name:
        return recognised[0]
    return checkpoints[0] if len(checkpoints) == 1 else None


def whole_checkpoint(folder: Path) -> Path | None:
    """The folder's `model.safetensors`, or else its index of shards if those are all there."""
    with as_input_errors():
        for path in (folder / WHOLE, folder / SHARD_INDEX):
            if path.is_file() and all(shard.is_file() for shard in shards(path)):
                return path
    return None


def checkpoint_files(name: str, checkpoint: Path) -> list[Path]:
    """An extractor's checkpoint, any shards of it, and any settings beside it that shape the network."""
    configs = [config_beside(checkpoint, file) for file in spec(name).configs]
    with as_input_errors():
        return [checkpoint, *shards(checkpoint), *configs]


def weights_digest(name: str, checkpoint: Path, cache: Path) -> str:
    """The SHA-256 of an extractor's checkpoint. It also covers any shards, and any settings that shape the network."""
    files = checkpoint_files(name, checkpoint)
    digests = file_digests(files, cache)
    for path in files:
        if path not in digests:
            raise InputError(f"{path}: missing or unreadable, and {name} needs it.")
    return _combined_digest([digests[path] for path in files])


def revision_digest(name: str, revision: Revision) -> str:
    """What `weights_digest` would give once that revision had been fetched; empty if it has no weights of `name`."""
    digests = revision.files
    extractor = spec(name)
    checkpoint = next((file for file in (*extractor.files, *digests) if file in digests), "")
    files = [checkpoint]
    if checkpoint == SHARD_INDEX:
        files += sorted(file for file in digests if file.endswith(".safetensors"))
    for config in extractor.configs:
        files.append(next((file for file in config_names(config) if file in digests), config))
    if not all(file in digests for file in files):
        return ""
    return _combined_digest([digests[file] for file in files])


def _combined_digest(digests: list[str]) -> str:
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
