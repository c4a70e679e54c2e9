"""The files of a vision-language model: in a folder that the user names, else fetched into the cache."""

import json
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from data.errors import InputError
from extractors.sharded import SEEDED_KEY, SHARD_INDEX, WHOLE, shards
from extractors.spec import HubFiles
from pipeline.weights.download import fetch
from pipeline.weights.locate import as_input_errors, own_folder, weights_folder, whole_checkpoint

CONFIG, TOKENIZER_CONFIG = "config.json", "tokenizer_config.json"
_OPTIONAL = (
    *(f"{part}_config.json" for part in ("generation", "processor", "preprocessor", "video_preprocessor")),
    *("chat_template.json", "chat_template.jinja", "special_tokens_map.json", "added_tokens.json"),
    *("tokenizer.json", "tokenizer.model", "tekken.json", "vocab.json", "merges.txt"),
)
_SMALL_FILES = (CONFIG, *_OPTIONAL, TOKENIZER_CONFIG)
"""In the order in which they are fetched. No code is among them."""


def obtain_vlm(name: str, cache: Path) -> Path:
    """Its folder. No server is asked once that is complete, and no weights are fetched of a model that cannot run."""
    if not find_spec("transformers"):
        raise InputError(f"{name} needs transformers. Install Reelcap's `encoders` extra, or give --server.")
    if folder := own_folder(name):
        if lacking := _lacking(folder):
            raise InputError(f"{folder}: {f'holds no {lacking}' if folder.is_dir() else 'no such folder'}.")
        return folder
    with as_input_errors():
        if _lacking(folder := weights_folder(name, cache)):
            source = HubFiles(
                repo=name,
                checkpoints=(WHOLE, SHARD_INDEX),
                configs=_SMALL_FILES,
                optional=_OPTIONAL,
                check=partial(_check, name),
            )
            fetch(source, folder, "or give all its files as --model FOLDER")
    return folder


def vlm_files(folder: Path) -> list[Path]:
    """All that can decide its captions."""
    return [*(folder / file for file in _SMALL_FILES if (folder / file).is_file()), *_weights(folder)]


def is_seeded(folder: Path) -> bool:
    for path in _weights(folder):
        with suppress(SafetensorError), safe_open(path, "numpy") as file:  # loading names a damaged one
            if SEEDED_KEY in list(file.keys()):
                return True
    return False


def load_processor(name: str, folder: Path) -> Any:
    """Only of a model that transformers runs with its own code, and that can be asked something."""
    _require_supported(name, folder / CONFIG)
    import transformers

    try:
        processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    except Exception as error:  # its tokenizers and optional libraries each have errors of their own
        raise InputError(f"{name}: its processor cannot be loaded ({first_line(error)}).") from None
    if not hasattr(processor, "image_processor"):
        raise InputError(f"{name}: has no processor of pictures. Its preprocessor_config.json may be missing.")
    if not processor.chat_template and not processor.tokenizer.chat_template:
        raise InputError(f"{name}: has no chat template, so it cannot be asked. Give the model's instruct version.")
    processor.chat_template = processor.chat_template or processor.tokenizer.chat_template
    return processor


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300].rstrip(".") or type(error).__name__


def _require_supported(name: str, config: Path) -> None:
    from transformers import __version__
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES as SUPPORTED

    try:
        settings = json.loads(config.read_bytes())
        kind = str(settings.get("model_type"))
    except (ValueError, AttributeError):
        raise InputError(f"{name}: its {CONFIG} is damaged.") from None
    if kind not in SUPPORTED:
        own_code = " It brings code of its own, which Reelcap never runs." * ("auto_map" in settings)
        raise InputError(
            f"{name} is a {kind!r} model, and not one of the image-text-to-text models of transformers {__version__}."
            f"{own_code} Give another --model, or run it in a server and give --server."
        )


def _check(name: str, arrived: Path) -> None:
    if arrived.name == CONFIG:
        _require_supported(name, arrived)
    elif arrived.name == TOKENIZER_CONFIG:
        load_processor(name, arrived.parent)


def _lacking(folder: Path) -> str:
    absent = (file for file in (CONFIG, TOKENIZER_CONFIG) if not (folder / file).is_file())
    return next(absent, "" if whole_checkpoint(folder) else WHOLE)


def _weights(folder: Path) -> list[Path]:
    checkpoint = whole_checkpoint(folder)
    return (shards(checkpoint) or [checkpoint]) if checkpoint else []
