"""Multi-head attention with SBAT's choice of keys (section 4 of the paper)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

FUSED_DEVICES = {"cuda"}
"""Where training takes torch's fused attention. On a CPU, the plain equations are quicker."""
UNSEEN = -1e30
"""Added to the logit of a key that is not kept, whose weight is then exactly 0."""


def _is_fused(x: Tensor) -> bool:
    return x.requires_grad and x.device.type in FUSED_DEVICES


def dot_products(queries: Tensor, keys: Tensor) -> Tensor:
    """Each query's dot product with each key, in fp32, since half precision would make false ties among the keys."""
    queries, keys = (part.to(torch.float32, memory_format=torch.contiguous_format) for part in (queries, keys))
    with torch.autocast(queries.device.type, enabled=False):
        return queries @ keys.mT


def boundary_scores(logits: Tensor, alpha: float) -> Tensor:
    """P* of eq. 16 and 18: high where the logits jump, that is, where a scene begins."""
    if alpha == 0:
        return logits
    jumps = (logits - nn.functional.pad(logits[..., :-1], (1, 0))).abs()
    return torch.lerp(logits, jumps, alpha)


def nth_largest(scores: Tensor, n: int) -> Tensor:
    """Each row's nth largest score, as a column. On a CPU, NumPy finds it five times as fast as torch."""
    rank = scores.shape[-1] - n
    if scores.is_cpu:
        return torch.from_numpy(np.partition(scores.numpy(), rank)[..., rank, None])
    return scores.kthvalue(rank + 1, keepdim=True).values


@dataclass(frozen=True)
class KeyChoice:
    """Which keys each query may see."""

    method: Literal["boundary", "sample"]
    n: int
    alpha: float
    radius: int | None

    def kept(self, logits: Tensor) -> Tensor:
        """A mask of the keys that each query sees, which broadcasts to logits of shape (..., queries, keys)."""
        queries, keys = (torch.arange(size, device=logits.device) for size in logits.shape[-2:])
        if self.method == "sample":
            kept = (keys[:, None] == (2 * keys[: self.n] + 1) * len(keys) // (2 * self.n)).any(dim=1)
            kept = kept.expand(len(queries), -1)
        else:
            scores = boundary_scores(logits, self.alpha)
            kept = scores >= nth_largest(scores, self.n)  # eq. 17
        if self.radius is not None:
            kept = kept | ((queries[:, None] - keys).abs() <= self.radius)  # eq. 26
        return kept


class Attention(nn.Module):
    """Eq. 2 to 4, in parts, so that keys and values can be computed once and kept."""

    def __init__(self, width: int, heads: int, choice: KeyChoice | None = None) -> None:
        super().__init__()
        self.heads = heads
        self.choice = choice
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)
        self.softmax = nn.Softmax(dim=-1)

    def split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(-2, -3)  # (..., heads, length, head width)

    def keys_and_values(self, projected: Tensor) -> tuple[Tensor, Tensor]:
        """Split the output of `key_value` into keys and values, each (..., heads, length, head width)."""
        keys, values = (self.split(part) for part in projected.chunk(2, dim=-1))
        return (keys, values) if _is_fused(projected) else (keys.contiguous(), values.contiguous())

    def contexts(self, queries: Tensor, keys: Tensor, values: Tensor, causal: bool) -> Tensor:
        """Each query's weighted sum of the values that it may see. All are (..., heads, length, head width)."""
        logits = dot_products(queries.float() * queries.shape[-1] ** -0.5, keys)  # eq. 15
        if self.choice:
            logits = logits.add(~self.choice.kept(logits.detach()), alpha=UNSEEN)
        if causal:
            logits = logits + logits.new_full(logits.shape[-2:], -torch.inf).triu(1)
        return self.softmax(logits).to(values.dtype) @ values

    def fused_contexts(self, queries: Tensor, keys: Tensor, values: Tensor, causal: bool) -> Tensor:
        """What `contexts` gives, from one kernel. Only the choice of keys, which has no gradient, stays outside it."""
        shape = queries.shape
        queries, keys, values = (part.flatten(end_dim=-4) for part in (queries, keys, values))  # one batch axis
        # The logits' scale changes no choice.
        kept = self.choice.kept(dot_products(queries.detach(), keys.detach())) if self.choice else None
        return scaled_dot_product_attention(queries, keys, values, kept, is_causal=causal).view(shape)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, causal: bool = False) -> Tensor:
        """Projected queries (..., length, width) -> the heads' contexts side by side, in the same shape."""
        contexts = self.fused_contexts if _is_fused(queries) else self.contexts
        return contexts(self.split(queries), keys, values, causal).transpose(-2, -3).flatten(-2)

    def forward(self, x: Tensor, source: Tensor) -> Tensor:
        return self.out(self.attend(self.query(x), *self.keys_and_values(self.key_value(source))))
