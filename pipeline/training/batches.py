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
"""A caption as its ids, without the start and end marks."""
Draw = list[tuple[int, list[Caption]]]
"""One update: rows of the feature bank, each with some of that video's captions."""


@dataclass(frozen=True)
class Batch:
    """What one update learns from: some videos, and for each of them some captions."""

    videos: VideoBatch
    captions: list[list[Caption]]


def draw_epoch(captions: Sequence[Sequence[Caption]], settings: TrainSettings, seed: int, epoch: int) -> list[Draw]:
    """An epoch's updates. They depend on the seed and the epoch alone, so a resumed run draws the same ones."""
    shuffler = random.Random(f"{seed}/{epoch}")
    group_size = min(settings.captions_per_video, settings.batch_size)
    groups: Draw = []
    for row, video_captions in enumerate(captions):
        shuffled = shuffler.sample(list(video_captions), len(video_captions))
        starts = range(0, len(shuffled), group_size) if settings.epoch == "pairs" else [0]
        groups += [(row, shuffled[start : start + group_size]) for start in starts]
    shuffler.shuffle(groups)
    groups_a_draw = settings.batch_size // group_size
    draws = [groups[start : start + groups_a_draw] for start in range(0, len(groups), groups_a_draw)]
    return draws[: settings.max_steps] if settings.max_steps else draws


def load_batches(bank: FeatureBank, draws: Sequence[Draw]) -> Iterator[Batch]:
    """Each draw's batch in turn, with its features from the bank."""
    rows = [[row for row, _ in draw] for draw in draws]
    for draw, videos in zip(draws, bank.serve(rows), strict=True):
        yield Batch(videos, [captions for _, captions in draw])


def teacher_words(captions: Sequence[Sequence[Caption]], max_words: int, model: Captioner) -> tuple[Words, Tensor]:
    """The words that the model reads, and the word that should follow each: (words,), in the order of its logits.

    A caption that is cut at `max_words` gets no end mark, which would teach the model to stop in mid-sentence.
    """
    special = model.special

    def target(ids: Caption) -> list[int]:
        is_whole = len(ids) <= max_words or special.count_words(ids) <= max_words
        return [*ids, special.end] if is_whole else list(special.first_words(ids, max_words))

    targets = [list(map(target, video)) for video in captions]
    most_captions = max(map(len, targets))
    longest = max(len(caption) for video in targets for caption in video)

    def read_for(caption: list[int]) -> list[int]:
        """The target moved one place to the right, behind the start mark, and padded."""
        return [special.start, *caption][:-1] + [special.pad] * (longest - len(caption))

    filled = [video + [[]] * (most_captions - len(video)) for video in targets]
    ids = torch.tensor([list(map(read_for, video)) for video in filled])
    lengths = torch.tensor([list(map(len, video)) for video in filled])
    words = Words(ids.to(model.device, non_blocking=True), lengths)
    following = [word for video in targets for caption in video for word in caption]
    return words, words.to_device(torch.tensor(following))
