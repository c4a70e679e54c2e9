"""The `[sbat]` table of the settings."""

from dataclasses import dataclass
from math import ceil
from typing import Literal

from reelcap.models.configs import MANY, WIDEST, within


@dataclass(frozen=True, kw_only=True)
class SbatConfig:
    """The defaults are the paper's (section 6.3), or ours where it gives none."""

    width: int = within(512, 2, WIDEST)
    """The size of every layer."""
    heads: int = within(8, 1, WIDEST)
    """The heads of each attention; they must divide the width."""
    encoder_blocks: int = within(4, 1, 100)
    """The encoder's blocks, for each stream."""
    decoder_blocks: int = within(4, 1, 100)
    """The decoder's blocks."""
    word_width: int = within(300, 1, WIDEST)
    """The size of a word's embedding."""
    dropout: float = within(0.1, 0, 0.99)
    """Dropout on the inputs and before each residual sum."""
    keys: Literal["boundary", "sample", "all"] = "boundary"
    """Which steps a query sees: the top n by eq. 18, n evenly spaced ones, or all (the vanilla transformer)."""
    alpha: float = within(0.8, 0, 1)
    """The boundary score's weight against the logit, in eq. 18."""
    n: int | Literal["auto"] = within("auto", 1, MANY)
    """The keys that an encoder query keeps. `auto` is a quarter of the steps, and at least 5."""
    decoder_n: int | Literal["auto"] = within("auto", 1, MANY)
    """The keys that a word keeps in its attention to the video. `auto` is as for `n`."""
    local: bool = True
    """Whether a query also sees the steps around itself."""
    r: int | Literal["auto"] = within("auto", 0, MANY)
    """How far a query sees on each side. `auto` is a twentieth of the steps, rounded up."""
    cross_modal: bool = True
    """Whether the streams attend to one another in the encoder."""

    def __post_init__(self) -> None:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width must be even and a multiple of heads ({self.heads}), not {self.width}")

    def kept_keys(self, steps: int, decoder: bool = False) -> int:
        """How many keys a query keeps. For `auto`, a quarter of the steps, but at least section 4.2's 5."""
        n = self.decoder_n if decoder else self.n
        return min(steps, max(5, steps // 4) if n == "auto" else n)

    def radius(self, steps: int) -> int:
        return ceil(steps / 20) if self.r == "auto" else self.r
