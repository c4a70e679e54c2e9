"""Dropout whose large masks are drawn quickly on a CPU, where torch draws one number at a time on one core."""

import math

import numpy as np
import torch
from torch import Tensor, nn

LARGE = 2**19
"""The fewest numbers in a mask that NumPy draws. For smaller ones it gains little, and they keep torch's masks."""


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu and x.numel() >= LARGE):
            return super().forward(x)
        seed = int(torch.randint(2**62, ()))  # from torch's generator, which a run seeds and a checkpoint saves
        bits = np.random.PCG64(seed).random_raw(math.ceil(x.numel() / 4))
        draws = bits.view(np.uint16)[: x.numel()].reshape(x.shape)
        kept = torch.from_numpy(draws >= round(self.p * 2**16))
        return x * kept.to(x.dtype).div_(1 - self.p)
