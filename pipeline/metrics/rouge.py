"""ROUGE-L as pycocoevalcap has it, against all of a video's references at once."""

from collections import defaultdict
from collections.abc import Sequence

BETA = 1.2


class Rouge:
    """Scores captions against one video's references.

    Texts are split at each plain space, so an empty one is one word, and a token may hold a no-break space.
    """

    def __init__(self, references: Sequence[str]) -> None:
        # All references lie in one integer, a bit a word, with a clear bit after each to stop a carry.
        self._places: dict[str, int] = defaultdict(int)
        """By word, the bits at which the references have it."""
        self._spans: list[tuple[int, int]] = []
        """Each reference's bits, and its number of words."""
        start = 0
        for text in references:
            words = text.split(" ")
            for place, word in enumerate(words, start):
                self._places[word] |= 1 << place
            self._spans.append((((1 << len(words)) - 1) << start, len(words)))
            start += len(words) + 1
        self._all_places = sum(self._places.values())

    def __call__(self, caption: str) -> float:
        """The caption's ROUGE-L as a fraction. The longest common subsequences come from a bit-parallel recurrence."""
        words = caption.split(" ")
        unmatched = self._all_places
        for word in words:
            hits = unmatched & self._places.get(word, 0)
            unmatched = ((unmatched + hits) | (unmatched - hits)) & self._all_places
        matched = unmatched ^ self._all_places
        common = [((matched & span).bit_count(), length) for span, length in self._spans]
        precision = max(common)[0] / len(words)
        recall = max([count / length for count, length in common])
        return (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision) if recall else 0.0
