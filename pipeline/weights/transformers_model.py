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
from reelcap.pipeline.weights.download import fetch
from reelcap.pipeline.weights.locate import as_input_errors, own_folder, weights_folder, whole_checkpoint

CONFIG, TOKENIZER_CONFIG = "config.json", "tokenizer_config.json"
_OPTIONAL = (
    *(f"{part}_config.json" for part in ("generation", "processor", "preprocessor", "video_preprocessor")),
    *("chat_template.json", "chat_template.jinja", "special_tokens_map.json", "added_tokens.json"),
    *("tokenizer.json", "tokenizer.model", "tekken.json", "vocab.json", "merges.txt"),
)
_SMALL_FILES = (CONFIG, *_OPTIONAL, TOKENIZER_CONFIG)
"""In the order in which they are fetched. No code is among them."""


def obtain_model(name: str, cache: Path, check: Callable[[Path], object], option: str) -> Path:
    """Its folder. `check` sees each small file before any weights are fetched, and `option` names a user's copy."""
    if not find_spec("transformers"):
        raise InputError(f"{name} needs transformers. Install Reelcap's `encoders` extra.")
    if folder := own_folder(name):
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder.")
        if lacking := lacking_file(folder):
            raise InputError(
                f"{folder}: holds no {lacking}. Copy all of the model's files, or give its name on the hub."
            )
        return folder
    with as_input_errors():
        if lacking_file(folder := weights_folder(name, cache)):
            fetch(model_source(name, check), folder, f"or give all its files as {option}")
    return folder


def model_source(name: str, check: Callable[[Path], object] | None = None) -> HubFiles:
    return HubFiles(repo=name, checkpoints=(WHOLE, SHARD_INDEX), configs=_SMALL_FILES, optional=_OPTIONAL, check=check)


def lacks_model(name: str, cache: Path) -> bool:
    """Whether `obtain_model` would fetch it."""
    with as_input_errors():
        return not own_folder(name) and bool(lacking_file(weights_folder(name, cache)))


def lacking_file(folder: Path) -> str:
    absent = (file for file in (CONFIG, TOKENIZER_CONFIG) if not (folder / file).is_file())
    return next(absent, "" if whole_checkpoint(folder) else WHOLE)


def model_files(folder: Path) -> list[Path]:
    """All that can decide what it writes."""
    return [*(folder / file for file in _SMALL_FILES if (folder / file).is_file()), *_weights(folder)]


def read_config(name: str, path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except (ValueError, TypeError):
        raise InputError(f"{name}: its {path.name} is damaged.") from None


def seeded_note(name: str, folder: Path) -> list[str]:
    for path in _weights(folder):
        with suppress(SafetensorError), safe_open(path, "numpy") as file:  # loading names a damaged one
            if SEEDED_KEY in list(file.keys()):
                return [f"Seeded random weights, not pretrained ones, are in {name}."]
    return []


def load_model(model_class: Any, name: str, folder: Path, dtype: Any) -> Any:
    """On the CPU."""
    import transformers

    try:
        with loading_quietly(transformers):
            model, found = model_class.from_pretrained(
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
    if lacking := sorted(found["missing_keys"]):  # which transformers would fill with random ones
        raise InputError(f"{name}: its checkpoint lacks {len(lacking):,} weights, such as {lacking[0]}. Get it again.")
    return model


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300].rstrip(".") or type(error).__name__


def _weights(folder: Path) -> list[Path]:
    checkpoint = whole_checkpoint(folder)
    return (shards(checkpoint) or [checkpoint]) if checkpoint else []
