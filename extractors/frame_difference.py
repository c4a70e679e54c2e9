"""A motion stream with no weights: block matching between three tiny frames a third of a second apart.

Each block is compared with the next frame at every shift within reach. Its best shift says where it went, and how much
better that fits than staying put says how far to believe it. Flat or still blocks therefore count for nothing.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from reelcap.extractors.extractor import Extractor
from reelcap.extractors.pixels import Pixels

SIDE = 48
BLOCK = 6
REACH = 6
"""The longest shift in pixels: an eighth of the picture between two frames."""
REGIONS = 3
DIRECTIONS = 8
SHIFT_PENALTY = 1e-4
"""The cost of each pixel of a shift, so that of equal fits the shortest wins."""
PIXELS = Pixels(resize=(SIDE, SIDE), crop=(SIDE, SIDE), mean=(0, 0, 0), std=(1, 1, 1))


class _Match(NamedTuple):
    """For each block: its best shift (x, y), how much of its change that shift explains, and that change."""

    shift: Tensor
    explained: Tensor
    change: Tensor


class FrameDifference(Extractor):
    preprocessing = PIXELS

    def forward(self, windows: Tensor) -> Tensor:
        grey = 0.299 * windows[:, :, 0] + 0.587 * windows[:, :, 1] + 0.114 * windows[:, :, 2]  # (B, 3, SIDE, SIDE)
        middle = grey[:, 1]
        # Both matches start from the middle frame, so the one into the past is turned around.
        past = _match(middle, grey[:, 0])
        future = _match(middle, grey[:, 2])
        flow = torch.stack([-past.shift, future.shift], dim=1)  # (B, 2, blocks, blocks, x and y)
        belief = torch.stack([past.explained, future.explained], dim=1)  # (B, 2, blocks, blocks)
        change = torch.stack([past.change, future.change], dim=1)

        angles = torch.arange(DIRECTIONS, device=grey.device) * 2 * torch.pi / DIRECTIONS
        towards = (flow @ torch.stack([angles.cos(), angles.sin()])).relu() / REACH  # (..., DIRECTIONS)
        moved = (towards * belief[..., None]).mean(1).permute(0, 3, 1, 2)  # (B, DIRECTIONS, blocks, blocks)
        amounts = torch.stack([change.mean(1), (change - belief).mean(1)], dim=1)  # all change; what no shift explains
        maps = torch.cat([moved, amounts], dim=1)
        heading = moved.mean((2, 3)) / (belief.mean((1, 2, 3))[:, None] + 1e-4)  # whatever the size and contrast
        regions = functional.adaptive_avg_pool2d(torch.cat([moved[:, ::2], amounts], dim=1), REGIONS).flatten(1)
        strengths = torch.cat([maps.mean((2, 3)), maps.amax((2, 3)), regions], dim=1)
        return torch.cat([heading, torch.log1p(100 * strengths)], dim=1)


def _match(frame: Tensor, other: Tensor) -> _Match:
    """Find where each block of `frame` fits best in `other`."""
    span = 2 * REACH + 1
    padded = functional.pad(other[:, None], (REACH,) * 4, mode="replicate")[:, 0]
    shifted = padded.unfold(1, SIDE, 1).unfold(2, SIDE, 1)  # (B, span, span, SIDE, SIDE)
    bands = torch.eye(SIDE // BLOCK, device=frame.device).repeat_interleave(BLOCK, dim=0) / BLOCK
    # Two products average over blocks faster than pooling does. A row of shifts at a time stays in the CPU's cache.
    costs = torch.cat([bands.T @ ((row - frame[:, None]).abs_() @ bands) for row in shifted.unbind(1)], dim=1)
    steps = torch.arange(span, device=frame.device, dtype=frame.dtype) - REACH
    shifts = torch.cartesian_prod(steps, steps).flip(1)  # (span * span, 2)
    best_cost, best = (costs + SHIFT_PENALTY * shifts.norm(dim=1)[:, None, None]).min(dim=1)
    change = costs[:, span * span // 2]
    return _Match(shifts[best], change - best_cost, change)


def build(name: str, checkpoint: None) -> Extractor:
    return FrameDifference()
