"""Tiny captioners and inputs for them."""

from dataclasses import replace

import torch

from models.captioner import START
from models.configs import InputConfig, SbatConfig, Sizes, TdamConfig
from models.registry import CAPTIONERS

SIZES = Sizes(streams=(6, 5), steps=12, words=14)
CONFIGS = {
    "sbat": SbatConfig(width=8, heads=2, encoder_blocks=2, decoder_blocks=2, word_width=7, n=3, decoder_n=4, r=1),
    "tdam": TdamConfig(width=8, word_width=7),
}


def tiny_model(name, sizes=SIZES, seed=0, **changes):
    torch.manual_seed(seed)
    return CAPTIONERS[name](replace(CONFIGS[name], **changes), InputConfig(), sizes).eval()


def random_streams(videos, sizes=SIZES, seed=1):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(videos, sizes.steps, width, generator=generator) for width in sizes.streams]


def logits_of(model, streams, words, categories=None):
    """For one video and one caption: the logits after START and after each word."""
    return model(model.encode(streams, categories), torch.tensor([[[START, *words]]]))
