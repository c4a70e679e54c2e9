"""How many training captions `words.max_words` cuts."""

from collections.abc import Mapping, Sequence

from reelcap.data.datasets.dataset import Dataset
from reelcap.data.text.words import tokenize
from reelcap.data.text.written import split_written
from reelcap.models.registry import CAPTIONERS
from reelcap.pipeline.settings.loading import PRESETS, load_recipe, names_in
from reelcap.pipeline.settings.records import MOST_WORDS, Settings


def cuts_by_limit(
    dataset: Dataset, lengths: Mapping[str, list[int]], models: Sequence[Settings], named: bool
) -> tuple[dict[str, int], list[str], list[str]]:
    """The training captions that each limit cuts; warnings for `models`; and remarks on the ready presets' limits.

    The presets are looked at only if the user `named` none. `lengths` count as the metrics do, which is never
    fewer words than a model's tokenizer finds.
    """
    clips = dataset.split("train")
    total = sum(len(clip.captions) for clip in clips)
    presets = {} if named else {name: next(iter(load_recipe(name).values())) for name in names_in(PRESETS)}
    counts: dict[int, int] = {}
    for settings in [*models, *presets.values()]:
        if (limit := _limit(settings)) not in counts:
            longer = (clip for clip in clips if max(lengths[clip.id]) > limit)
            pairs = (pair for clip in longer for pair in zip(clip.captions, lengths[clip.id], strict=True))
            counts[limit] = _count_cut([caption for caption, length in pairs if length > limit], settings)
    cut = {limit: count for limit, count in sorted(counts.items()) if count}
    own = cut.keys() & set(map(_limit, models))
    warnings = [cut_captions_note(cut[limit], total, limit) for limit in sorted(own)]
    remarks = [
        f"{' and '.join(name for name in presets if _limit(presets[name]) == limit)} would cut {count:,} training "
        f"captions at {limit} words."
        for limit, count in cut.items()
        if limit not in own and any(_limit(settings) == limit for settings in presets.values())
    ]
    return {str(limit): count for limit, count in cut.items()}, warnings, remarks


def _limit(settings: Settings) -> int:
    return MOST_WORDS if settings.words.max_words == "auto" else settings.words.max_words


def _count_cut(captions: Sequence[str], settings: Settings) -> int:
    """Before any model is at hand. One with a tokenizer of its own may cut more, since it counts pieces of words."""
    limit = _limit(settings)
    if settings.words.tokenizer == "papers" and not CAPTIONERS[settings.model].tokenizer:
        return sum(len(tokenize(caption)) > limit for caption in captions)
    return sum(len(split_written(caption)[0]) > limit for caption in captions)


def cut_captions_note(cut: int, total: int, limit: int) -> str:
    advice = " Add --set words.max_words=auto to keep them whole." if limit < MOST_WORDS else ""
    return f"{cut:,} of {total:,} training captions are cut at {limit} words.{advice}"
