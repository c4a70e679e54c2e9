"""How many training captions `words.max_words` cuts."""

from collections.abc import Mapping, Sequence

from reelcap.data.datasets.dataset import Dataset
from reelcap.data.text.words import tokenize
from reelcap.data.text.written import split_written
from reelcap.models.registry import CAPTIONERS
from reelcap.pipeline.settings.records import MOST_WORDS, Settings


def cuts_by_limit(dataset: Dataset, lengths: Mapping[str, list[int]], models: Sequence[Settings]) -> dict[int, int]:
    """How many training captions each of the models' limits cuts. Limits that cut none are left out.

    `lengths` count as the metrics do, which is never fewer words than a model's tokenizer finds.
    """
    counts: dict[int, int] = {}
    for settings in models:
        limit = _limit(settings)
        if limit in counts:
            continue
        long_captions = []
        for clip in dataset.split("train"):
            measured = zip(clip.captions, lengths[clip.id], strict=True)
            long_captions += [caption for caption, length in measured if length > limit]
        counts[limit] = _count_cut(long_captions, settings)
    return {limit: count for limit, count in sorted(counts.items()) if count}


def _limit(settings: Settings) -> int:
    """The number of words at which these settings cut a training caption."""
    return MOST_WORDS if settings.words.max_words == "auto" else settings.words.max_words


def _count_cut(captions: Sequence[str], settings: Settings) -> int:
    """How many of the captions the settings cut. A captioner's own tokenizer may cut more, since it splits words."""
    limit = _limit(settings)
    if settings.words.tokenizer == "papers" and not CAPTIONERS[settings.model].tokenizer:
        return sum(len(tokenize(caption)) > limit for caption in captions)
    return sum(len(split_written(caption)[0]) > limit for caption in captions)


def cut_captions_note(cut: int, total: int, limit: int) -> str:
    advice = " Add --set words.max_words=auto to keep them whole." if limit < MOST_WORDS else ""
    return f"{cut:,} of {total:,} training captions are cut at {limit} words.{advice}"
