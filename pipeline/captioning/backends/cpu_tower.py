"""A vision tower on a CPU, where it takes most of a small model's time."""

from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from reelcap.data.processes import keep_freed_memory
from reelcap.extractors.hub import cpu_attention
from reelcap.pipeline.features.inference_threads import inference_thread_count, inference_threads


def speed_up_tower(model: Any) -> None:
    """Make a model's vision tower quicker on a CPU, as far as its architecture allows. It computes what it did."""
    keep_freed_memory()
    vision_config = getattr(model.config, "vision_config", None)
    attention = getattr(vision_config, "_attn_implementation", None)
    if model.dtype == torch.bfloat16 and attention == cpu_attention.USUAL:
        model.set_attn_implementation({"vision_config": cpu_attention.NAME})
    # The Idefics family, which the default is of, reads only its encoder's last layer.
    if hasattr(model.base_model, "connector") and hasattr(model.base_model, "vision_model"):
        _picture_by_picture(model.base_model.vision_model.encoder)


def _picture_by_picture(encoder: Any) -> None:
    """Have the encoder take a batch's pictures one by one, side by side on the cores.

    One picture's activations stay in the processor's cache, where a batch's would not.
    """
    whole_batch = encoder.forward

    @torch.inference_mode()
    def encode(picture: Tensor) -> Tensor:
        return whole_batch(inputs_embeds=picture).last_hidden_state

    def forward(inputs_embeds: Tensor, attention_mask: Tensor | None = None, **options: Any) -> Any:
        if attention_mask is not None or options:
            return whole_batch(inputs_embeds=inputs_embeds, attention_mask=attention_mask, **options)
        count = min(inference_thread_count(inputs_embeds.device, side_by_side=True), len(inputs_embeds))
        with inference_threads(count) as threads:
            return BaseModelOutput(torch.cat(list(threads.map(encode, inputs_embeds.split(1)))))

    encoder.forward = forward
