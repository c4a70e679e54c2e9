"""Which language is spoken where. Whisper writes one language at a time, and drops or translates any other."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import torch

from reelcap.pipeline.captioning.speech.utterances import Utterance

SURE = 0.8
"""The probability from which Whisper's guess at a language is believed."""
LIKELY = 0.5
"""The same, in an utterance of `TELLING_SECONDS` or more."""
TELLING_SECONDS = 2.0


class Spoken(NamedTuple):
    """An utterance in one language."""

    utterance: Utterance
    language: int | None
    """Its place among the languages that Whisper may choose from. A model for English alone has none."""


def believed_language(utterance: Utterance, probabilities: torch.Tensor, otherwise: int) -> int:
    """An utterance's likeliest language, or `otherwise` if Whisper is too unsure of it."""
    least = LIKELY if utterance.seconds >= TELLING_SECONDS else SURE
    return int(probabilities.argmax()) if probabilities.max() >= least else otherwise


def language_of_stretch(stretch: Utterance, probabilities: torch.Tensor, main: int) -> int:
    """The language of a stretch that sounds unlike the `main` one around it, in which its words would be lost."""
    is_telling = stretch.seconds >= TELLING_SECONDS or probabilities.max() >= LIKELY
    return int(probabilities.argmax()) if is_telling else main


def joined_by_label(utterance: Utterance, parts: Sequence[Utterance], labels: Sequence[int]) -> dict[Utterance, int]:
    """The `parts` of an utterance with their labels, in order, after neighbours that have the same one are joined."""
    joined = {}
    for label, group in groupby(zip(parts, labels, strict=True), itemgetter(1)):
        run = [part for part, _ in group]
        joined[utterance.part(run[0].frames.start, run[-1].frames.stop)] = label
    return joined
