"""Which captions of which videos make each update of the weights."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from reelcap.models.captioner import Captioner, Words
from reelcap.pipeline.settings.records import TrainSettings
from reelcap.pipeline.training.feeding.bank import FeatureBank, VideoBatch

Caption = Sequence[int]
Draw = list[tuple[int, list[Caption]]]
"""One update: rows of the feature bank, each with some of that video's captions."""


@dataclass(frozen=True)
class Batch:
    videos: VideoBatch
    captions: list[list[Caption]]


def draw_epoch(captions: Sequence[Sequence[Caption]], settings: TrainSettings, seed: int, epoch: int) -> list[Draw]:
    """An epoch's updates. They depend on the seed and the epoch alone, so a resumed run draws the same ones."""
    shuffler = random.Random(f"{seed}/{epoch}")
    each = min(settings.captions_per_video, settings.batch_size)
    groups: Draw = []
    for row, its_captions in enumerate(captions):
        shuffled = shuffler.sample(list(its_captions), len(its_captions))
        shown = len(shuffled) if settings.epoch == "pairs" else 1
        groups += [(row, shuffled[start : start + each]) for start in range(0, shown, each)]
    shuffler.shuffle(groups)
    videos = settings.batch_size // each
    draws = [groups[start : start + videos] for start in range(0, len(groups), videos)]
    return draws[: settings.max_steps or None]


def load_batches(bank: FeatureBank, draws: Sequence[Draw]) -> Iterator[Batch]:
    for draw, videos in zip(draws, bank.serve([[row for row, _ in draw] for draw in draws]), strict=True):
        yield Batch(videos, [captions for _, captions in draw])


def teacher_words(captions: Sequence[Sequence[Caption]], max_words: int, model: Captioner) -> tuple[Words, Tensor]:
    """The words that the model reads, and the word that should follow each: (words,), in the order of its logits.

    A caption that is cut at `max_words` gets no end mark, which would teach the model to stop in mid-sentence.
    """
    special = model.special
    start, pad = special.start, special.pad

    def target(ids: Caption) -> list[int]:
        whole = len(ids) <= max_words or special.count_words(ids) <= max_words
        return [*ids, special.end] if whole else list(special.first_words(ids, max_words))

    targets = [list(map(target, video)) for video in captions]
    count, length = max(map(len, targets)), max(len(caption) for video in targets for caption in video)
    rows = [video + [[]] * (count - len(video)) for video in targets]
    read = [[[start, *c][: len(c)] + [pad] * (length - len(c)) for c in video] for video in rows]
    following = [word for video in targets for caption in video for word in caption]
    words = Words(
        torch.tensor(read).to(model.device, non_blocking=True), torch.tensor([list(map(len, video)) for video in rows])
    )
    return words, words.to_device(torch.tensor(following))
