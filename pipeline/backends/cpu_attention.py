"""Attention over a picture's patches in bf16 on a CPU, where torch's own is several times as slow."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

NAME = "reelcap_cpu"
_USUAL = "sdpa"
FEWEST_POSITIONS = 256


def attend(
    module: nn.Module, queries: Tensor, keys: Tensor, values: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    """One head at a time, whose scores stay in the cache. Each tensor is (pictures, heads, positions, width)."""
    is_causal = getattr(module, "is_causal", True) if options.get("is_causal") is None else options["is_causal"]
    if is_causal or attention_mask is not None or keys.shape != queries.shape or keys.shape[2] < FEWEST_POSITIONS:
        return AttentionInterface()[_USUAL](module, queries, keys, values, attention_mask, **options)
    pictures, heads, positions, width = values.shape
    attended, scale = values.new_empty(pictures, positions, heads, width), options.get("scaling") or width**-0.5
    for picture in range(pictures):
        for head, query in enumerate(queries[picture] * scale):
            scores = torch.mm(query, keys[picture, head].T)
            attended[picture, :, head] = torch.mm(scores.softmax(dim=-1), values[picture, head])
    return attended, None


def use_in_vision_tower(model: Any) -> None:
    """If the tower takes its attention from transformers' common ones."""
    AttentionInterface.register(NAME, attend)
    AttentionMaskInterface.register(NAME, AttentionMaskInterface()[_USUAL])
    if getattr(getattr(model.config, "vision_config", None), "_attn_implementation", None) == _USUAL:
        model.set_attn_implementation({"vision_config": NAME})
