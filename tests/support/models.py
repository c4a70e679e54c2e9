"""Tiny captioners and inputs for them."""

from dataclasses import replace

import torch

from reelcap.models.captioner import Words
from reelcap.models.configs import Blueprint, InputConfig, Sizes
from reelcap.models.registry import CAPTIONERS
from reelcap.models.sbat.config import SbatConfig
from reelcap.models.tdam.config import TdamConfig
from reelcap.models.tokenizer import SpecialIds

PAD, START, END, UNKNOWN = range(4)
SPECIAL_IDS = SpecialIds(pad=PAD, start=START, end=END, unwritten=(UNKNOWN,))
ONE_MARK = SpecialIds(pad=END, start=END, end=END, unwritten=(PAD, START, UNKNOWN))
"""As GPT-2 has it. The words are the same ids as with `SPECIAL_IDS`."""
SIZES = Sizes(streams=(6, 5), steps=12, words=14)
CONFIGS = {
    "sbat": SbatConfig(width=8, heads=2, encoder_blocks=2, decoder_blocks=2, word_width=7, n=3, decoder_n=4, r=1),
    "tdam": TdamConfig(width=8, word_width=7),
}


def tiny_model(name, sizes=SIZES, seed=0, special=SPECIAL_IDS, **changes):
    torch.manual_seed(seed)
    blueprint = Blueprint(inputs=InputConfig(), sizes=sizes, special=special)
    return CAPTIONERS[name].build(replace(CONFIGS[name], **changes), blueprint).eval()


def random_streams(videos, sizes=SIZES, seed=1):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(videos, sizes.steps, width, generator=generator) for width in sizes.streams]


def one_caption(model, words):
    return Words.unpadded(torch.tensor([[[model.special.start, *words]]]))


def logits_of(model, streams, words, categories=None):
    """For one video and one caption: the logits after the start mark and after each word."""
    return model(model.encode(streams, categories), one_caption(model, words))
