"""Whether a model has learnt its training captions by heart, so that whoever has its folder can draw them out."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from reelcap.pipeline.training.feeding.bank import FeatureBank

SAMPLE_CLIPS, SHORTEST_WORDS, TELLING_SHARE = 64, 5, 0.1
Write = Callable[[FeatureBank, Sequence[int]], dict[str, str]]
"""The greedy captions of some rows of a bank, by their clips' ids."""


def by_heart_note(write: Write, banks: Sequence[FeatureBank], captions: Mapping[str, Sequence[str]]) -> list[str]:
    """`banks` are the training clips' and the validation clips'. The latter show how often it is simply right."""
    clips_with = Counter(text for texts in captions.values() for text in set(texts))
    counts = []
    for bank in banks:
        said = write(bank, range(len(bank.ids))[:: max(1, len(bank.ids) // SAMPLE_CLIPS)][:SAMPLE_CLIPS])
        own = (text for clip, text in said.items() if text in captions[clip] and clips_with[text] == 1)
        counts.append((sum(len(text.split()) >= SHORTEST_WORDS for text in own), len(said)))
    (repeated, tried), (right, unseen) = counts
    if repeated / tried - right / unseen < TELLING_SHARE:
        return []
    return [
        f"For {repeated} of {tried} training clips that were tried, the model writes a caption that only that clip "
        "has, word for word. Its weights hold such sentences, so share them only where you would share the captions, "
        "or train for fewer epochs."
    ]
