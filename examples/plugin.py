"""A captioner and an extractor of your own. Copy this file anywhere, and run:

reelcap run laptop-sbat --plugin plugin.py --set model=mean-pool --set streams.image=colour-histogram \\
    --videos clips/ --captions captions.csv --out runs/mine
reelcap caption runs/mine new-video.mp4 --plugin plugin.py
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

import reelcap


@dataclass(frozen=True)
class MeanPoolSettings:
    """The table [mean-pool], as in --set mean-pool.width=128."""

    width: int = reelcap.within(256, 1, 4096)
    dropout: float = reelcap.within(0.1, 0, 0.99)


class MeanPool(reelcap.Captioner):
    """Every stream is averaged over time, and a GRU reads that average beside each word."""

    def __init__(self, settings: MeanPoolSettings, blueprint: reelcap.Blueprint) -> None:
        super().__init__(blueprint, settings.width)
        sizes = blueprint.sizes
        width = settings.width
        self.project = nn.Linear(sum(sizes.streams), width)
        self.normalise = nn.LayerNorm(width)
        self.embedding = nn.Embedding(sizes.words, width)
        self.gru = nn.GRUCell(2 * width, width)
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(width, sizes.words)

    def encode(self, streams: Sequence[Tensor], categories: Tensor | None = None) -> list[Tensor]:
        features = self.inputs(streams)  # (videos, steps, all widths), standardised if the settings say so
        average = self.project(features.mean(dim=1, keepdim=True)) + self.inputs.category(categories)
        return [self.normalise(average)]  # (videos, 1, width)

    def next_word(self, memory: list[Tensor], state: list[Tensor] | None, words: Tensor) -> tuple[Tensor, list[Tensor]]:
        video = memory[0].expand(*words.shape, -1)  # (videos, captions, width): a video's captions share its encoding
        read = self.dropout(torch.cat([self.embedding(words), video], dim=-1))
        hidden = self.gru(read.flatten(0, 1), state[0].flatten(0, 1) if state else None).view(*words.shape, -1)
        return self.output(self.dropout(hidden)), [hidden]


MEAN_POOL = reelcap.CaptionerSpec(name="mean-pool", settings=MeanPoolSettings, build=MeanPool)


@dataclass(frozen=True)
class HistogramSettings:
    """The table [colour-histogram]."""

    bins: int = reelcap.within(4, 2, 16)
    """The bins for each of red, green and blue, so that a step has bins ** 3 numbers."""


class ColourHistogram(reelcap.Extractor):
    """The share of a frame's pixels in each cell of the RGB cube."""

    preprocessing = reelcap.Pixels(resize=(64, 64), crop=(64, 64), mean=(0, 0, 0), std=(1, 1, 1))  # values from 0 to 1

    def __init__(self, settings: HistogramSettings) -> None:
        super().__init__()
        self.bins = settings.bins

    def forward(self, windows: Tensor) -> Tensor:
        """(steps, 1 frame, 3, height, width) -> (steps, bins ** 3)."""
        red, green, blue = (windows[:, 0].flatten(2) * self.bins).long().clamp(0, self.bins - 1).unbind(dim=1)
        cells = (red * self.bins + green) * self.bins + blue  # (steps, pixels)
        counts = windows.new_zeros(len(cells), self.bins**3).scatter_add_(1, cells, windows.new_ones(cells.shape))
        return (counts / cells.shape[1]).sqrt()  # the root lets a small object count beside a large background


COLOUR_HISTOGRAM = reelcap.ExtractorSpec(
    name="colour-histogram", kind="image", settings=HistogramSettings, build=ColourHistogram
)
