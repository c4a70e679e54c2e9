"""The features' way into any model: standardisation, dropout and the category."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from reelcap.models.configs import InputConfig, Sizes

NO_CATEGORY = -1


class InputLayer(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, config: InputConfig, sizes: Sizes, width: int) -> None:
        super().__init__()
        self.widths = sizes.streams
        self.register_buffer("mean", torch.zeros(sum(self.widths)))
        self.register_buffer("scale", torch.ones(sum(self.widths)))
        self.dropout = nn.Dropout(config.dropout)
        self.categories = nn.Embedding(sizes.categories, sizes.category_width) if sizes.categories else None
        self.project_category = nn.Linear(sizes.category_width, width) if sizes.categories else None

    def standardise(self, mean: Tensor, deviation: Tensor) -> None:
        """Take the training set's statistics, over all streams side by side.

        A nearly constant feature is not blown up, and a constant one (the sound of a silent dataset) is
        ignored, since no weight learns what to do with it.
        """
        floors = torch.cat([part.mean().expand_as(part) / 10 for part in deviation.split(list(self.widths))])
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(deviation > 1e-6, 1 / deviation.maximum(floors), 0))

    def standardise_ignored(self, mean: Tensor, deviation: Tensor) -> None:
        """Take another training set's statistics for the features that are ignored, and keep those of the others."""
        in_use = self.scale != 0
        kept_mean = self.mean[in_use]
        kept_scale = self.scale[in_use]
        self.standardise(mean, deviation)
        self.mean[in_use] = kept_mean
        self.scale[in_use] = kept_scale

    def forward(self, streams: Sequence[Tensor]) -> Tensor:
        """The streams side by side, standardised and with dropout: (videos, steps, all widths)."""
        return self.dropout((torch.cat(list(streams), dim=-1) - self.mean) * self.scale)

    def category(self, categories: Tensor | None) -> Tensor | float:
        """What to add at every step, (videos, 1, width). A video without a category gets the mean of them all."""
        if self.categories is None or self.project_category is None:
            return 0.0
        vectors = self.categories.weight.mean(dim=0, keepdim=True)
        if categories is not None:
            vectors = torch.where(categories[:, None] == NO_CATEGORY, vectors, self.categories(categories.clamp(min=0)))
        return self.project_category(vectors)[:, None]
