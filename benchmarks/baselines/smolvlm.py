"""SmolVLM2 as its model card uses it: the whole model through transformers, one picture and one text a sequence."""

import av
import torch
from peft import LoraConfig, get_peft_model

from tests.support.smolvlm import plain_inputs

IGNORED = -100


def middle_frame(video):
    """Decoded no further than need be. Its pixels are made square, as ours are, so that both see one picture."""
    with av.open(str(video)) as container:
        stream = container.streams.video[0]
        middle = stream.frames // 2
        frame = next(f for n, f in enumerate(container.decode(stream)) if n == middle).reformat(format="rgb24")
        return frame.reformat(round(frame.width * float(stream.sample_aspect_ratio or 1))).to_ndarray()


def caption(processor, model, pictures, prompt, most_tokens):
    inputs = plain_inputs(processor, pictures, prompt).to(model.device, dtype=model.dtype)
    written = model.generate(**inputs, do_sample=False, max_new_tokens=most_tokens, use_cache=True)
    return processor.decode(written[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip()


def with_adapters(model, config):
    """On the language model alone, so that no gradient reaches the vision tower."""
    targets = r".*text_model.*\.[qkvo]_proj"
    return get_peft_model(
        model, LoraConfig(r=config.rank, lora_alpha=config.rank * config.scale, target_modules=targets)
    )


def fine_tune(processor, model, updates, prompt, rate, at_once=4):
    """`updates` are lists of (picture, caption). Gives each one's loss, summed over words and averaged over pairs."""
    optimiser = torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], rate, weight_decay=0)
    losses = []
    for pairs in updates:
        losses.append(0.0)
        for start in range(0, len(pairs), at_once):
            batch = _collated(processor, pairs[start : start + at_once], prompt)
            loss = model(**{k: v.to(model.device) for k, v in batch.items()}).loss
            loss = loss * (batch["labels"] != IGNORED).sum() / len(pairs)
            loss.backward()
            losses[-1] += loss.item()
        optimiser.step()
        optimiser.zero_grad()
    return losses


def _collated(processor, pairs, prompt):
    rows = []
    labels = []
    pixels = []
    for picture, text in pairs:
        asked = plain_inputs(processor, [picture], prompt)
        answer = torch.tensor(processor.tokenizer(f" {text}<end_of_utterance>", add_special_tokens=False).input_ids)
        rows.append(torch.cat([asked.input_ids[0], answer]))
        labels.append(torch.cat([torch.full_like(asked.input_ids[0], IGNORED), answer]))
        pixels.append(asked.pixel_values)
    padded = lambda some, value: torch.nn.utils.rnn.pad_sequence(some, True, value)  # noqa: E731
    return {
        "input_ids": padded(rows, processor.tokenizer.pad_token_id),
        "attention_mask": padded([torch.ones_like(row) for row in rows], 0),
        "labels": padded(labels, IGNORED),
        "pixel_values": torch.cat(pixels),
    }
