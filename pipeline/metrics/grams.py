"""The n-grams of many videos' references as sorted arrays, from which BLEU's counts and CIDEr-D are read in bulk.

The numbers are pycocoevalcap's. Texts are tokens joined by spaces, and a video is known by its position.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import count
from typing import Self

import numpy as np

from reelcap.pipeline.metrics.bleu import ORDERS

CIDER_SIGMA = 6.0
_PAIRS_AT_ONCE = 4096
Rows = Sequence[int] | np.ndarray


@dataclass(frozen=True)
class _Order:
    """The n-grams of one length. A "use" is one of them in one reference; uses are sorted by video and n-gram."""

    keys: np.ndarray
    """Each is its first words' id times the number of words, plus its last word. An n-gram's id is its place here."""
    videos_with: np.ndarray
    places: np.ndarray
    """For each use, its video times the number of n-grams, plus its n-gram."""
    references: np.ndarray
    counts: np.ndarray
    inverse_norms: np.ndarray
    """For each reference, one over the length of its tf-idf vector."""


@dataclass(frozen=True)
class _Sentences:
    words: np.ndarray
    """All their ids, end to end."""
    lengths: np.ndarray

    @classmethod
    def of(cls, texts: Iterable[str], ids: Mapping[str, int]) -> Self:
        words, lengths = array("q"), array("q")
        for text in texts:
            tokens = text.split()
            words.extend(map(ids.__getitem__, tokens))
            lengths.append(len(tokens))
        return cls(np.array(words, np.int64), np.array(lengths, np.int64))

    def grams(self, vocabulary: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each order: the sorted keys of its n-grams, and for each occurrence its sentence and its key's place."""
        sentences = np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)
        starts, ids = np.arange(len(self.words)), np.zeros(len(self.words), np.int64)
        for order in range(ORDERS):
            fits = starts + order < self.lengths.cumsum()[sentences]
            sentences, starts = sentences[fits], starts[fits]
            keys, ids = np.unique(ids[fits] * vocabulary + self.words[starts + order], return_inverse=True)
            yield keys, sentences, ids


class GramIndex:
    def __init__(self, words: Sequence[str], lengths: np.ndarray, sizes: np.ndarray, orders: Sequence[_Order]) -> None:
        """`lengths` are the references', and `sizes` each video's number of them."""
        self._words, self._lengths, self._sizes, self._orders = words, lengths, sizes, orders
        self._ids, self._firsts = {word: at for at, word in enumerate(words)}, sizes.cumsum() - sizes

    @classmethod
    def of(cls, videos: Sequence[Sequence[str]]) -> Self:
        ids: dict[str, int] = defaultdict(count().__next__)
        references = _Sentences.of((text for texts in videos for text in texts), ids)
        sizes, total = np.array(list(map(len, videos)), np.int64), len(references.lengths)
        video_of, orders = np.repeat(np.arange(len(videos)), sizes), []
        for keys, sentences, grams in references.grams(len(ids)):
            places = video_of[sentences] * len(keys) + grams
            by_place = places.argsort(kind="stable")
            places, sentences = places[by_place], sentences[by_place]
            uses = np.flatnonzero(np.diff(places, prepend=-1) | np.diff(sentences, prepend=-1))
            places, sentences, counts = places[uses], sentences[uses], np.diff(uses, append=len(places))
            grams = places % max(len(keys), 1)
            videos_with = np.bincount(grams[np.diff(places, prepend=-1) > 0], minlength=len(keys))
            squares = np.bincount(sentences, (counts * np.log(len(videos) / videos_with)[grams]) ** 2, total)
            orders.append(_Order(keys, _small(videos_with), places, sentences, _small(counts), _inverse_roots(squares)))
        return cls(list(ids), references.lengths, sizes, orders)

    def cider(self, captions: Sequence[str], videos: Rows) -> np.ndarray:
        """Each caption's CIDEr-D, as a fraction, against its video or against each in its row of `videos`."""
        rows = np.asarray(videos).reshape(len(captions), -1)
        step = max(1, _PAIRS_AT_ONCE // rows.shape[1])
        parts = [self._cider(captions[at : at + step], rows[at : at + step]) for at in range(0, len(captions), step)]
        return np.concatenate(parts).reshape(np.shape(videos))

    def _cider(self, captions: Sequence[str], videos: np.ndarray) -> np.ndarray:
        sentences, width, totals = self._read(captions), videos.shape[1], np.zeros(videos.size)
        for order, caption, gram, counts in self._counted(*sentences):
            known = gram >= 0
            weights = np.full(len(gram), math.log(len(self._sizes)) ** 2)
            weights[known] = np.log(len(self._sizes) / order.videos_with[gram[known]]) ** 2
            weights *= _inverse_roots(np.bincount(caption, counts**2 * weights, len(captions)))[caption]
            caption, gram, counts, weights = caption[known], gram[known], counts[known], weights[known]
            asked, uses = _ranges(order.places, (videos[caption] * len(order.keys) + gram[:, None]).ravel())
            (row, column), theirs, reference = np.divmod(asked, width), order.counts[uses], order.references[uses]
            apart = sentences[0].lengths.clip(min=1)[caption[row]] - self._lengths[reference].clip(min=1)
            overlaps = np.minimum(counts[row], theirs) * weights[row] * theirs * order.inverse_norms[reference]
            closeness = np.exp(apart**2 / (-2 * CIDER_SIGMA**2))
            totals += np.bincount(caption[row] * width + column, overlaps * closeness, videos.size)
        return 10 * totals / ORDERS / self._sizes[videos.ravel()]

    def bleu_counts(self, captions: Sequence[str], videos: Rows) -> list[list[int]]:
        """For each caption against its video, what `bleu_scores` takes."""
        rows, sentences, matches = np.asarray(videos), self._read(captions), []
        for order, caption, gram, counts in self._counted(*sentences):
            asked, uses = _ranges(order.places, np.where(gram >= 0, rows[caption] * len(order.keys) + gram, -1))
            most = np.zeros(len(gram), np.int64)
            np.maximum.at(most, asked, order.counts[uses].astype(np.int64))
            matches.append(np.bincount(caption, np.minimum(counts, most), len(captions)))
        lengths, sizes = sentences[0].lengths, self._sizes[rows]
        asked, references = _spread(self._firsts[rows], sizes)
        theirs = self._lengths[references]
        closest = theirs[np.lexsort((theirs, abs(theirs - lengths[asked]), asked))][sizes.cumsum() - sizes]
        candidates = [(lengths - order).clip(min=0) for order in range(ORDERS)]
        return np.column_stack([*matches, *candidates, lengths, closest]).astype(np.int64).tolist()

    def typicality(self) -> np.ndarray:
        """For each reference, its CIDEr against all videos up to a factor, but for the clipping and the lengths."""
        totals, shares = np.zeros(len(self._lengths)), np.repeat(1 / self._sizes, self._sizes)
        for order in self._orders:
            grams = order.places % max(len(order.keys), 1)
            rarity = np.log(len(self._sizes) / order.videos_with)
            weights = order.counts * rarity[grams] * order.inverse_norms[order.references]
            everyones = np.bincount(grams, weights * shares[order.references])
            totals += np.bincount(order.references, weights * everyones[grams], len(totals))
        return totals

    def _read(self, captions: Sequence[str]) -> tuple[_Sentences, np.ndarray]:
        """In ids of their own, so that unknown words stay apart; and each of those ids' here, or -1."""
        ids: dict[str, int] = defaultdict(count().__next__)
        return _Sentences.of(captions, ids), np.array([self._ids.get(word, -1) for word in ids], np.int64)

    def _counted(
        self, sentences: _Sentences, words: np.ndarray
    ) -> Iterator[tuple[_Order, np.ndarray, np.ndarray, np.ndarray]]:
        """For each order, and each different n-gram of each sentence: the sentence, its id here or -1, its count."""
        here = np.zeros(1, np.int64)
        for order, (keys, sentence, grams) in zip(self._orders, sentences.grams(len(words)), strict=True):
            first, last = here[keys // max(len(words), 1)], words[keys % max(len(words), 1)]
            asked, found = _ranges(order.keys, np.where((first < 0) | (last < 0), -1, first * len(self._words) + last))
            here = np.full(len(keys), -1)
            here[asked] = found
            pairs, counts = np.unique(sentence.astype(np.int64) * len(keys) + grams, return_counts=True)
            yield order, pairs // max(len(keys), 1), here[pairs % max(len(keys), 1)], counts

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """As a model of format 3 holds it."""
        orders = [_Order(*(arrays[f"{field.name}.{at}"] for field in fields(_Order))) for at in range(ORDERS)]
        return cls(arrays["words"].tobytes().decode().split(), arrays["lengths"], arrays["sizes"], orders)


def _ranges(ordered: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of places at which `wanted` and `ordered` are equal."""
    starts = ordered.searchsorted(wanted)
    return _spread(starts, ordered.searchsorted(wanted, "right") - starts)


def _spread(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each number in each of these ranges, its range and itself."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (starts - sizes.cumsum() + sizes)[owners]


def _inverse_roots(squares: np.ndarray) -> np.ndarray:
    return np.divide(1, np.sqrt(squares), out=np.zeros(len(squares)), where=squares > 0)


def _small(counts: np.ndarray) -> np.ndarray:
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))
