"""Made-up weights, with which a network can be timed or tested. They are marked, so that outputs say so."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from reelcap.extractors.sharded import SEEDED_KEY


def seeded(shapes: Mapping[str, Sequence[int]], seed: int = 0) -> dict[str, Tensor]:
    """Random tensors of these shapes, by name, with the mark of seeded weights.

    They keep activations near unit size, and batch norms far enough from identity for folding to matter.
    """
    generator = torch.Generator().manual_seed(seed)
    tensors = {}
    for key, shape in shapes.items():
        noise = torch.rand(shape, generator=generator).sub_(0.5)
        if key.endswith("num_batches_tracked"):
            tensors[key] = torch.tensor(0)
        elif len(shape) > 1:
            tensors[key] = noise.mul_(math.sqrt(12 * 1.5 / math.prod(shape[1:])))
        elif key.endswith(("weight", "running_var")):
            tensors[key] = 1 + noise / 2
        else:
            tensors[key] = noise / 5
    return tensors | {SEEDED_KEY: torch.ones(1)}
