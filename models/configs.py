"""What every captioner is built from. No torch here, so that a cached run can read them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reelcap.models.tokenizer import SpecialIds

MANY = 10**9
"""The limit of a count that costs nothing by itself."""
WIDEST = 8192
"""The limit of a layer's width."""


def within(default: Any, low: float, high: float = float("inf")) -> Any:
    """A field whose number must lie between `low` and `high`; the settings loader holds it to that."""
    return field(default=default, metadata={"range": (low, high)})


def added(default: Any, *limits: float) -> Any:
    """A field that a release lacked, perhaps with a range. At its default it changes no cache key: see `Rule.ADDED`."""
    return field(default=default, metadata={"range": limits, "added": True})


@dataclass(frozen=True, kw_only=True)
class InputConfig:
    """What happens to features before a model sees them."""

    standardise: bool = False
    """Scale each feature by the training split's mean and deviation. One that never varies there is ignored."""
    dropout: float = within(0.0, 0, 0.99)
    """The share of the features that is zeroed in training."""
    category: bool = False
    """Add the video's category at every step."""


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """What the data fixes."""

    streams: tuple[int, ...]
    """Each stream's width."""
    steps: int
    words: int
    """How many ids the tokenizer has."""
    categories: int = 0
    category_width: int = 300


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """What a network is built from, beside its own settings."""

    inputs: InputConfig
    sizes: Sizes
    special: SpecialIds
    pretrained: Path | None = None
    """The folder that holds the spec's pretrained files."""
