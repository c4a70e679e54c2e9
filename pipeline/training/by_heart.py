"""Whether a model has learnt its training captions by heart, so that whoever has its folder can draw them out."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from reelcap.pipeline.training.feeding.bank import FeatureBank

SAMPLE_CLIPS = 64
SHORTEST_WORDS = 5
"""A shorter caption may be right by chance."""
TELLING_SHARE = 0.1
"""The share of clips that are repeated must be this much larger in training than in validation."""
WriteCaptions = Callable[[FeatureBank, Sequence[int]], dict[str, str]]
"""Gives the greedy captions of some rows of a bank, by their clips' ids."""


def by_heart_note(
    write: WriteCaptions, training: FeatureBank, validation: FeatureBank, captions: Mapping[str, Sequence[str]]
) -> list[str]:
    """A warning if the model often writes a caption that only that training clip has.

    The validation clips show how often it is simply right. `captions` are those of both splits, by the clip's id.
    """
    clips_with = Counter(text for texts in captions.values() for text in set(texts))

    def repeated_and_tried(bank: FeatureBank) -> tuple[int, int]:
        rows = range(0, len(bank.ids), max(1, len(bank.ids) // SAMPLE_CLIPS))[:SAMPLE_CLIPS]
        written = write(bank, rows)
        unique = [text for clip, text in written.items() if text in captions[clip] and clips_with[text] == 1]
        return sum(len(text.split()) >= SHORTEST_WORDS for text in unique), len(written)

    repeated, tried = repeated_and_tried(training)
    right, tried_unseen = repeated_and_tried(validation)
    if repeated / tried - right / tried_unseen < TELLING_SHARE:
        return []
    return [
        f"For {repeated} of {tried} training clips that were tried, the model writes a caption that only that clip "
        "has, word for word. Its weights hold such sentences, so share them only where you would share the captions, "
        "or train for fewer epochs."
    ]
