"""BLEU, ROUGE-L and CIDEr-D against references that are indexed once, for rewards and validation.

The numbers are pycocoevalcap's, which works through every reference again on each call.
"""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from pipeline.metrics.bleu import BLEU_NAMES, ORDERS, bleu_scores

Tokens = Sequence[str]
Gram = tuple[str, ...]
Uses = tuple[tuple[int, int], ...]  # (count, reference's position) for each reference with an n-gram, largest first

ROUGE_BETA = 1.2
CIDER_SIGMA = 6.0


class References:
    """Tokenised references by video id. One caption's scores are fractions; a corpus's are times 100."""

    def __init__(self, references: Mapping[str, Sequence[Tokens]]) -> None:
        shared: dict = {}
        self._videos = {video: _Video(captions, shared) for video, captions in references.items()}

    def bleu4(self, video: str, tokens: Tokens) -> float:
        return bleu_scores(self._videos[video].bleu_counts(tokens))[-1]

    def rouge_l(self, video: str, tokens: Tokens) -> float:
        return self._videos[video].rouge_l(tokens)

    def cider(self, video: str, tokens: Tokens) -> float:
        """CIDEr-D, with document frequencies from all of these references."""
        indexed, inverse_norms, rarity = self._videos[video], self._inverse_norms[video], self._rarity
        unseen = math.log(len(self._videos))
        closeness = [_length_penalty(max(len(tokens), 1) - max(length, 1)) for length in indexed.lengths]
        overlaps, squares = [0.0] * ORDERS, [0.0] * ORDERS
        for gram, count in _count_grams(tokens).items():
            order, weight = len(gram) - 1, rarity.get(gram, unseen) ** 2
            squares[order] += count * count * weight
            scales, overlap = inverse_norms[order], 0.0
            for theirs, reference in indexed.uses.get(gram, ()):
                overlap += (count if count < theirs else theirs) * theirs * scales[reference] * closeness[reference]
            overlaps[order] += weight * overlap
        total = sum(overlap / math.sqrt(square) for overlap, square in zip(overlaps, squares, strict=True) if square)
        return 10 * total / ORDERS / len(indexed.lengths)

    def corpus_cider(self, predictions: Mapping[str, Tokens]) -> float:
        return 100 * fmean(self.cider(video, tokens) for video, tokens in predictions.items())

    def corpus(self, predictions: Mapping[str, Tokens]) -> dict[str, float]:
        counts = [self._videos[video].bleu_counts(tokens) for video, tokens in predictions.items()]
        bleu = bleu_scores([sum(column) for column in zip(*counts, strict=True)])
        return {name: 100 * value for name, value in zip(BLEU_NAMES, bleu, strict=True)} | {
            "ROUGE-L": 100 * fmean(self.rouge_l(video, tokens) for video, tokens in predictions.items()),
            "CIDEr": self.corpus_cider(predictions),
        }

    @functools.cached_property
    def _rarity(self) -> dict[Gram, float]:
        """Each n-gram's inverse document frequency, where a document is one video's references."""
        videos_with = Counter(gram for video in self._videos.values() for gram in video.uses)
        return {gram: math.log(len(self._videos) / count) for gram, count in videos_with.items()}

    @functools.cached_property
    def _inverse_norms(self) -> dict[str, list[list[float]]]:
        return {name: video.inverse_norms(self._rarity) for name, video in self._videos.items()}


class _Video:
    """One video's references, indexed so that scoring a caption touches only what it shares with them."""

    def __init__(self, references: Sequence[Tokens], shared: dict) -> None:
        self.lengths = [len(tokens) for tokens in references]
        uses = defaultdict(list)
        for position, tokens in enumerate(references):
            for gram, count in _count_grams(tokens).items():
                uses[gram].append((count, position))
        # Equal keys and values are stored once for all videos, since a training set has millions of them.
        self.uses: dict[Gram, Uses] = {}
        for gram, found in uses.items():
            ordered = tuple(sorted(found, reverse=True))
            self.uses[shared.setdefault(gram, gram)] = shared.setdefault(ordered, ordered)

        # All references lie in one integer, a bit a word, with a clear bit after each to stop a carry.
        self._places: dict[str, int] = defaultdict(int)
        self._spans: list[tuple[int, int]] = []
        start = 0
        for tokens in references:
            words = tokens or [""]  # as pycocoevalcap splits an empty caption
            for place, word in enumerate(words, start):
                self._places[word] |= 1 << place
            self._spans.append((((1 << len(words)) - 1) << start, len(words)))
            start += len(words) + 1
        self._all_places = sum(self._places.values())

    def bleu_counts(self, tokens: Tokens) -> list[int]:
        matches, length = [0] * ORDERS, len(tokens)
        for gram, count in _count_grams(tokens).items():
            if uses := self.uses.get(gram):
                matches[len(gram) - 1] += min(count, uses[0][0])
        closest = min((abs(theirs - length), theirs) for theirs in set(self.lengths))[1]
        return [*matches, *(max(length - order, 0) for order in range(ORDERS)), length, closest]

    def rouge_l(self, tokens: Tokens) -> float:
        """The longest common subsequence with every reference at once, by the bit-parallel recurrence."""
        words, unmatched = tokens or [""], self._all_places
        for word in words:
            hits = unmatched & self._places.get(word, 0)
            unmatched = ((unmatched + hits) | (unmatched - hits)) & self._all_places
        matched = unmatched ^ self._all_places
        common = [((matched & span).bit_count(), length) for span, length in self._spans]
        precision, recall = max(common)[0] / len(words), max([count / length for count, length in common])
        return (1 + ROUGE_BETA**2) * precision * recall / (recall + ROUGE_BETA**2 * precision) if recall else 0.0

    def inverse_norms(self, rarity: Mapping[Gram, float]) -> list[list[float]]:
        """One over the length of each reference's tf-idf vector, by order and then by reference."""
        squares = [[0.0] * len(self.lengths) for _ in range(ORDERS)]
        for gram, uses in self.uses.items():
            for count, reference in uses:
                squares[len(gram) - 1][reference] += (count * rarity[gram]) ** 2
        return [[square**-0.5 if square else 0.0 for square in row] for row in squares]


def _count_grams(tokens: Tokens) -> Counter[Gram]:
    words = tuple(tokens)
    return Counter([words[at : at + size] for size in range(1, ORDERS + 1) for at in range(len(words) - size + 1)])


@functools.cache
def _length_penalty(difference: int) -> float:
    return math.exp(-(difference**2) / (2 * CIDER_SIGMA**2))
