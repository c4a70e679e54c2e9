"""The `[sbat]` table of the settings."""

from dataclasses import dataclass
from math import ceil
from typing import Literal

from models.configs import within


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
