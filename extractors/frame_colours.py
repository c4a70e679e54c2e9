"""An image stream with no weights: how much of a frame is in each of 64 colours."""

import torch
from torch import Tensor

from reelcap.extractors.extractor import Extractor
from reelcap.extractors.pixels import Pixels

SIDE = 48
LEVELS = 4
"""How many levels of red, of green and of blue are told apart."""


class FrameColours(Extractor):
    preprocessing = Pixels(resize=(SIDE, SIDE), crop=(SIDE, SIDE), mean=(0, 0, 0), std=(1, 1, 1))

    def forward(self, windows: Tensor) -> Tensor:
        pixels = windows[:, 0].flatten(2).clamp(0, 1) * (LEVELS - 1)  # (B, 3, pixels)
        # Each value is shared between its two nearest levels, so that a slight change of colour makes no jump.
        red, green, blue = (1 - (pixels[..., None] - torch.arange(LEVELS, device=pixels.device)).abs()).relu().unbind(1)
        shares = torch.einsum("bpr,bpg,bpl->brgl", red, green, blue).flatten(1) / SIDE**2
        return torch.log1p(100 * shares)


def build(name: str, checkpoint: None) -> Extractor:
    return FrameColours()
