"""The files of the Whisper model with which `--speech` transcribes."""

from functools import partial
from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.pipeline.weights.record import Weights
from reelcap.pipeline.weights.transformers_model import CONFIG, read_config, transformers_weights


def whisper_weights(name: str, cache: Path) -> Weights:
    """The folder of the Whisper model `name`, which is a name on the hub or the user's own folder."""
    check = partial(_require_whisper, name)
    return transformers_weights(name, cache, check, "speech.checkpoint", "--set speech.checkpoint=FOLDER")


def obtain_whisper(name: str, cache: Path) -> Path:
    """The folder of the Whisper model `name`, downloaded if need be. Any other kind of model is refused."""
    folder = whisper_weights(name, cache).obtain()
    _require_whisper(name, folder / CONFIG)
    return folder


def _require_whisper(name: str, file: Path) -> None:
    """Refuse the model `name` if `file` is its config.json, and is not that of a Whisper."""
    if file.name != CONFIG:
        return
    kind = read_config(name, file).get("model_type")
    if kind != "whisper":
        raise InputError(f"speech.checkpoint: {name} is a {kind!r} model, and not Whisper.")
