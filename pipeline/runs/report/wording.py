"""Length, variety and wholeness of captions, which show a score that was bought with broken sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from reelcap.data.text.scripts import is_unspaced
from reelcap.data.text.words import scored_words

_NEEDS_MORE = frozenset({"a", "an", "the", "and", "or", "of", "with", "to", "in", "on", "at", "for", "is", "are"})


@dataclass(frozen=True)
class Wording:
    mean_words: float
    vocabulary: int
    distinct_share: float  # different captions over all captions
    repeating_share: float  # captions that say the same three words twice, or one or two twice running
    dangling_share: float | None  # English captions that are empty or end on a word such as "a" or "with"


def wording_of(captions: Sequence[str], english: bool = True) -> Wording:
    sentences = [tuple(scored_words(caption)) for caption in captions]
    return Wording(
        mean_words=fmean(map(len, sentences)),
        vocabulary=len({word for words in sentences for word in words}),
        distinct_share=len(set(sentences)) / len(sentences),
        repeating_share=fmean(map(_repeats, sentences)),
        dangling_share=fmean(not words or words[-1] in _NEEDS_MORE for words in sentences) if english else None,
    )


def _repeats(words: tuple[str, ...]) -> bool:
    """A doubled character is no fault: Chinese and Japanese make words that way."""
    triples = [words[at : at + 3] for at in range(len(words) - 2)]
    return (
        len(set(triples)) < len(triples)
        or any(words[at : at + 2] == words[at + 2 : at + 4] for at in range(len(words) - 3))
        or any(word == before and not is_unspaced(word) for before, word in pairwise(words))
    )
