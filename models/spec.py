"""All that Reelcap knows of a captioner. No torch here, so that a cached run can read it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reelcap.models.configs import Blueprint
from reelcap.models.tokenizer import Tokenizer

if TYPE_CHECKING:
    from reelcap.models.captioner import Captioner


@dataclass(frozen=True)
class Pretrained:
    """Files of a model on the Hugging Face hub, on which a captioner builds."""

    repo: str
    """Its name there, perhaps as NAME@REVISION, or a folder."""
    files: tuple[str, ...]
    """`model.safetensors` also stands for the index and the shards of a model that is published in parts."""
    libraries: tuple[str, ...] = ()
    """Modules without which the files are no use, so that their lack is told before the download."""
    check: Callable[[Path], object] | None = None
    """Given the folder before any long work, to raise `PretrainedError` if its files are not what they should be."""
    check_config: Callable[[Path], object] | None = None
    """Given the first of `files` as soon as it arrives, to raise `PretrainedError` before any weights are fetched."""


class PretrainedError(Exception):
    """Pretrained files that cannot be used. The pipeline shows it to the user as bad input."""


@dataclass(frozen=True)
class NoSettings:
    """The settings of a captioner that has none."""


def _every_weight(name: str) -> bool:
    return True


@dataclass(frozen=True, kw_only=True)
class CaptionerSpec:
    name: str
    """The value of the setting `model`, and the name of this captioner's own table of settings."""
    build: Callable[[Any, Blueprint], "Captioner"]
    """Makes an initialised network from the settings record and the blueprint."""
    settings: type = NoSettings
    """A dataclass with a default for every field."""
    tokenizer: type[Tokenizer] | None = None
    """Its own tokenizer. None takes the words of the training captions, as `words.tokenizer` says."""
    pretrained: Callable[[Any], Pretrained] | None = None
    """Given the settings record, the pretrained files that it builds on."""
    extractor: Callable[[Any], str] | None = None
    """Given the settings record, the only extractor that it can read. That is then the run's one stream."""
    trains: Callable[[str], bool] = _every_weight
    """Whether the weight of this name in the state dict is trained."""
    saves: Callable[[str], bool] = _every_weight
    """Whether an untrained weight of this name is saved. If not, `build` must always give it the same values."""
    version: int = 1
    """Raised whenever saved weights would give other captions, so that cached and saved ones are not used."""
