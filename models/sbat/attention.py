"""Multi-head attention with SBAT's choice of keys (section 4 of the paper)."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn


def boundary_scores(logits: Tensor, alpha: float) -> Tensor:
    """P* of eq. 16 and 18: high where the logits jump, that is, where a scene begins."""
    if alpha == 0:
        return logits
    jumps = (logits - nn.functional.pad(logits[..., :-1], (1, 0))).abs()
    return torch.lerp(logits, jumps, alpha)


@dataclass(frozen=True)
class KeyChoice:
    """Which keys each query may see."""

    method: Literal["boundary", "sample"]
    n: int
    alpha: float
    radius: int | None

    def kept(self, logits: Tensor) -> Tensor:
        """A mask that broadcasts to logits of shape (..., queries, keys)."""
        queries, keys = (torch.arange(size, device=logits.device) for size in logits.shape[-2:])
        if self.method == "sample":
            kept = (keys[:, None] == (2 * keys[: self.n] + 1) * len(keys) // (2 * self.n)).any(dim=1)
        else:
            scores = boundary_scores(logits, self.alpha)
            kept = scores >= scores.topk(self.n, sorted=False).values.amin(dim=-1, keepdim=True)  # eq. 17
        if self.radius is not None:
            kept = kept | ((queries[:, None] - keys).abs() <= self.radius)  # eq. 26
        return kept


class Attention(nn.Module):
    """Eq. 2 to 4, in parts, so that keys and values can be computed once and kept."""

    def __init__(self, width: int, heads: int, choice: KeyChoice | None = None) -> None:
        super().__init__()
        self.heads, self.choice = heads, choice
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)
        self.softmax = nn.Softmax(dim=-1)

    def split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(-2, -3)  # (..., heads, length, head width)

    def keys_and_values(self, projected: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = projected.chunk(2, dim=-1)
        return self.split(keys).contiguous(), self.split(values).contiguous()

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, causal: bool = False) -> Tensor:
        """Projected queries (..., length, width) -> the heads' contexts side by side, in the same shape."""
        queries = self.split(queries)
        with torch.autocast(queries.device.type, enabled=False):  # half precision would make false ties
            logits = queries.float() * queries.shape[-1] ** -0.5 @ keys.float().mT  # eq. 15
        if self.choice:
            logits = torch.where(self.choice.kept(logits.detach()), logits, -torch.inf)
        if causal:
            logits = logits + logits.new_full(logits.shape[-2:], -torch.inf).triu(1)
        return (self.softmax(logits).to(values.dtype) @ values).transpose(-2, -3).flatten(-2)

    def forward(self, x: Tensor, source: Tensor) -> Tensor:
        return self.out(self.attend(self.query(x), *self.keys_and_values(self.key_value(source))))
