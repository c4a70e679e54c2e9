"""Attention over a picture's patches in bf16 on a CPU, where torch's own is several times as slow."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

NAME = "reelcap_cpu"
"""The name under which transformers knows this attention."""
USUAL = "sdpa"
"""The attention to which this one leaves all other work."""
FEWEST_POSITIONS = 256


def attend(
    module: nn.Module, queries: Tensor, keys: Tensor, values: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    """Attend one head at a time, so that its scores stay in the cache.

    Each tensor is (pictures, heads, positions, width).
    """
    is_causal = options.get("is_causal")
    if is_causal is None:
        is_causal = getattr(module, "is_causal", True)
    is_plain = not is_causal and attention_mask is None and keys.shape == queries.shape
    if not (is_plain and keys.is_cpu and keys.dtype == torch.bfloat16 and keys.shape[2] >= FEWEST_POSITIONS):
        return AttentionInterface()[USUAL](module, queries, keys, values, attention_mask, **options)
    pictures, heads, positions, width = values.shape
    scale = options.get("scaling") or width**-0.5
    attended = values.new_empty(pictures, positions, heads, width)
    for picture in range(pictures):
        for head, query in enumerate(queries[picture] * scale):
            scores = torch.mm(query, keys[picture, head].T)
            attended[picture, :, head] = torch.mm(scores.softmax(dim=-1), values[picture, head])
    return attended, None


AttentionInterface.register(NAME, attend)
AttentionMaskInterface.register(NAME, AttentionMaskInterface()[USUAL])
