"""The `[tdam]` table of the settings."""

from dataclasses import dataclass
from typing import Literal

from reelcap.models.configs import WIDEST, within


@dataclass(frozen=True, kw_only=True)
class TdamConfig:
    """The defaults are the paper's."""

    width: int = within(512, 1, WIDEST)
    """The size of each LSTM."""
    word_width: int = within(512, 1, WIDEST)
    """The size of a word's embedding."""
    dropout: float = within(0.5, 0, 0.99)
    """The share of units that is zeroed in training."""
    decoder: Literal["tdam", "attention", "deep"] = "tdam"
    """TDAM itself, or one of its baselines: one LSTM, or three stacked."""
    linked: bool = True
    """Whether the visual context (else the last decoder state) queries the text attention."""
    normalise: bool = False
    """Normalise the projected features, which at a high learning rate grow until they saturate the Bi-LSTM."""
