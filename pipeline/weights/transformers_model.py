"""A whole model of transformers: its files, in a folder that the user names or else in the cache, and its weights."""

import json
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from reelcap.data.errors import InputError
from reelcap.extractors.hub.files import loading_quietly
from reelcap.extractors.sharded import SEEDED_KEY, SHARD_INDEX, WHOLE, shards
from reelcap.extractors.spec import HubFiles
from reelcap.pipeline.weights.errors import first_line
from reelcap.pipeline.weights.locate import own_folder, weights_folder, whole_checkpoint
from reelcap.pipeline.weights.record import Weights

CONFIG = "config.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
_OPTIONAL = (
    *(f"{part}_config.json" for part in ("generation", "processor", "preprocessor", "video_preprocessor")),
    *("chat_template.json", "chat_template.jinja", "special_tokens_map.json", "added_tokens.json"),
    *("tokenizer.json", "tokenizer.model", "tekken.json", "vocab.json", "merges.txt"),
)
_SMALL_FILES = (CONFIG, *_OPTIONAL, TOKENIZER_CONFIG)
"""All that is fetched but the weights, in the order of fetching. No code is among them."""


def transformers_weights(name: str, cache: Path, check: Callable[[Path], object], setting: str, option: str) -> Weights:
    """The folder of the model `name`, which is a name on the hub or the user's own folder.

    `check` sees each small file before any weights are fetched. `setting` is the key that holds `name`, and `option`
    is how a user writes it in a command.
    """
    own_copy = own_folder(name)
    folder = own_copy or weights_folder(name, cache)
    source = HubFiles(
        repo=name, checkpoints=(WHOLE, SHARD_INDEX), configs=_SMALL_FILES, optional=_OPTIONAL, check=check
    )

    def require_transformers() -> None:
        if not find_spec("transformers"):
            raise InputError(f"{name} needs transformers. Install Reelcap's `encoders` extra.")

    def find() -> Path | None:
        if own_copy and not own_copy.is_dir():
            raise InputError(f"{own_copy}: no such folder.")
        lacking = _lacking_file(folder)
        if lacking and own_copy:
            raise InputError(
                f"{own_copy}: holds no {lacking}. Copy all of the model's files, or give its name on the hub."
            )
        return None if lacking else folder

    return Weights(
        name=name,
        location=folder,
        setting=setting,
        otherwise=f"or give all its files as {option}",
        find=find,
        source=lambda: source,
        require_libraries=require_transformers,
        after_download=lambda checkpoint: folder,
        files=transformers_files,
    )


def transformers_files(folder: Path) -> list[Path]:
    """All the files in a model's folder that can decide what it writes."""
    small_files = [folder / file for file in _SMALL_FILES if (folder / file).is_file()]
    return small_files + _tensor_files(folder)


def read_config(name: str, path: Path) -> dict[str, Any]:
    """The JSON object in a file of the model `name`."""
    try:
        return {**json.loads(path.read_bytes())}
    except (ValueError, TypeError):
        raise InputError(f"{name}: its {path.name} is damaged.") from None


def seeded_model_note(name: str, folder: Path) -> list[str]:
    """A note for the user if the model in `folder` is marked as having made-up weights; else no note."""
    for path in _tensor_files(folder):
        with suppress(SafetensorError), safe_open(path, "numpy") as file:  # loading names a damaged one
            if SEEDED_KEY in list(file.keys()):
                return [f"Seeded random weights, not pretrained ones, are in {name}."]
    return []


def load_model(model_class: Any, name: str, folder: Path, dtype: Any) -> Any:
    """The model in `folder`, on the CPU. It is refused if its checkpoint lacks any weight."""
    import transformers

    try:
        with loading_quietly(transformers):
            model, report = model_class.from_pretrained(
                folder,
                dtype=dtype,
                trust_remote_code=False,
                use_safetensors=True,
                local_files_only=True,
                output_loading_info=True,
            )
    except MemoryError:
        raise
    except Exception as error:  # safetensors and each library for quantised weights have errors of their own
        raise InputError(f"{name}: its weights cannot be loaded ({first_line(error)}).") from None
    if lacking := sorted(report["missing_keys"]):  # which transformers would fill with random ones
        raise InputError(f"{name}: its checkpoint lacks {len(lacking):,} weights, such as {lacking[0]}. Get it again.")
    return model


def _lacking_file(folder: Path) -> str:
    """The first file that every model must have and `folder` lacks; empty if it has them all."""
    for file in (CONFIG, TOKENIZER_CONFIG):
        if not (folder / file).is_file():
            return file
    return "" if whole_checkpoint(folder) else WHOLE


def _tensor_files(folder: Path) -> list[Path]:
    """The safetensors files of the model in `folder`: one, or its shards."""
    checkpoint = whole_checkpoint(folder)
    if not checkpoint:
        return []
    return shards(checkpoint) or [checkpoint]
