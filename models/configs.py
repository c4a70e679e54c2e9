"""The models' settings. No torch here, so that a cached run can read them."""

from dataclasses import dataclass, field
from math import ceil
from typing import Any, Literal


def within(default: Any, low: float, high: float = float("inf")) -> Any:
    """A field whose number must lie between `low` and `high`; the settings loader holds it to that."""
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class SbatConfig:
    """The defaults are the paper's (section 6.3), or ours where it gives none."""

    width: int = within(512, 2)
    heads: int = within(8, 1)
    encoder_blocks: int = within(4, 1)
    decoder_blocks: int = within(4, 1)
    word_width: int = within(300, 1)
    dropout: float = within(0.1, 0, 0.99)
    keys: Literal["boundary", "sample", "all"] = "boundary"
    """Which steps a query sees: the top n by eq. 18, n evenly spaced ones, or all (the vanilla transformer)."""
    alpha: float = within(0.8, 0, 1)
    n: int | Literal["auto"] = within("auto", 1)
    decoder_n: int | Literal["auto"] = within("auto", 1)
    local: bool = True
    r: int | Literal["auto"] = within("auto", 0)
    cross_modal: bool = True

    def __post_init__(self) -> None:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width must be even and a multiple of heads ({self.heads}), not {self.width}")

    def kept_keys(self, steps: int, decoder: bool = False) -> int:
        """A quarter of the steps, but at least the 5 that section 4.2 asks for."""
        n = self.decoder_n if decoder else self.n
        return min(steps, max(5, steps // 4) if n == "auto" else n)

    def radius(self, steps: int) -> int:
        return ceil(steps / 20) if self.r == "auto" else self.r


@dataclass(frozen=True, kw_only=True)
class TdamConfig:
    """The defaults are the paper's."""

    width: int = within(512, 1)
    word_width: int = within(512, 1)
    dropout: float = within(0.5, 0, 0.99)
    decoder: Literal["tdam", "attention", "deep"] = "tdam"
    """TDAM itself, or one of its baselines: one LSTM, or three stacked."""
    linked: bool = True
    """Whether the visual context (else the last decoder state) queries the text attention."""
    normalise: bool = False
    """Normalise the projected features, which at a high learning rate grow until they saturate the Bi-LSTM."""


@dataclass(frozen=True, kw_only=True)
class InputConfig:
    """What happens to features before either model sees them."""

    standardise: bool = False
    dropout: float = within(0.0, 0, 0.99)
    category: bool = False
    """Add the video's category at every step."""


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """What the data fixes."""

    streams: tuple[int, ...]
    steps: int
    words: int
    categories: int = 0
    category_width: int = 300
