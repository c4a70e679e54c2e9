"""All that Reelcap knows of a captioner. No torch here, so that a cached run can read it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from models.configs import Blueprint
from models.tokenizer import Tokenizer

if TYPE_CHECKING:
    from models.captioner import Captioner


@dataclass(frozen=True)
class Pretrained:
    """Files of a model on the Hugging Face hub, on which a captioner builds."""

    repo: str
    files: tuple[str, ...]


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
    """None takes the words of the training captions."""
    pretrained: Callable[[Any], Pretrained] | None = None
    """Given the settings record."""
    trains: Callable[[str], bool] = _every_weight
    """Whether the weight of this name in the state dict is trained."""
    saves: Callable[[str], bool] = _every_weight
    """Whether it is saved when it is not trained. If not, `build` must always give it the same values."""
    version: int = 1
    """Raised whenever saved weights would give other captions, so that cached and saved ones are not used."""
