"""The n-grams of many videos' references as sorted arrays, from which BLEU's counts and CIDEr-D are read in bulk.

The numbers are pycocoevalcap's. Texts are tokens joined by spaces, and a video is known by its position.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import count
from typing import NamedTuple, Self

import numpy as np

from reelcap.pipeline.metrics.bleu import ORDERS

CIDER_SIGMA = 6.0
_PAIRS_AT_ONCE = 4096
Positions = Sequence[int] | np.ndarray


@dataclass(frozen=True)
class _Order:
    """The references' n-grams of one length. Models of format 3 store these arrays under the fields' names.

    A "use" is one n-gram in one reference. Uses are sorted by video and n-gram.
    """

    keys: np.ndarray
    """Each is its first words' id times the number of words, plus its last word. An n-gram's id is its place here."""
    videos_with: np.ndarray
    """For each n-gram, how many videos have it."""
    places: np.ndarray
    """For each use, its video times the number of n-grams, plus its n-gram."""
    references: np.ndarray
    """For each use, its reference."""
    counts: np.ndarray
    """For each use, how often the n-gram comes in that reference."""
    inverse_norms: np.ndarray
    """For each reference, one over the length of its tf-idf vector."""


class _Occurrences(NamedTuple):
    """Every occurrence of an n-gram of one length in some sentences."""

    keys: np.ndarray
    """The different n-grams, sorted, and made as `_Order.keys` are."""
    sentences: np.ndarray
    """For each occurrence, its sentence."""
    grams: np.ndarray
    """For each occurrence, its n-gram's place in `keys`."""


class _CaptionGrams(NamedTuple):
    """Some captions' n-grams of one length. Each array has an entry for each different n-gram of each caption."""

    captions: np.ndarray
    grams: np.ndarray
    """The n-gram's id in the index, or -1 if no reference has it."""
    counts: np.ndarray


@dataclass(frozen=True)
class _Sentences:
    vocabulary: list[str]
    """Their different words. A word's id is its place here."""
    words: np.ndarray
    """All their ids, end to end."""
    lengths: np.ndarray

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        ids: dict[str, int] = defaultdict(count().__next__)
        words = array("q")
        lengths = array("q")
        for text in texts:
            tokens = text.split()
            words.extend(map(ids.__getitem__, tokens))
            lengths.append(len(tokens))
        return cls(list(ids), np.array(words, np.int64), np.array(lengths, np.int64))

    def occurrences(self) -> Iterator[_Occurrences]:
        """The n-grams of each length in turn. Each is made of a shorter one and one more word."""
        sentences = np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)
        starts = np.arange(len(self.words))
        grams = np.zeros(len(self.words), np.int64)
        for order in range(ORDERS):
            fits = starts + order < self.lengths.cumsum()[sentences]
            sentences = sentences[fits]
            starts = starts[fits]
            longer = grams[fits] * len(self.vocabulary) + self.words[starts + order]
            keys, grams = np.unique(longer, return_inverse=True)
            yield _Occurrences(keys, sentences, grams)


class GramIndex:
    def __init__(self, words: Sequence[str], lengths: np.ndarray, sizes: np.ndarray, orders: Sequence[_Order]) -> None:
        """`lengths` are the references' numbers of words, and `sizes` the videos' numbers of references."""
        self._word_ids = {word: place for place, word in enumerate(words)}
        self._lengths = lengths
        self._sizes = sizes
        self._first_references = sizes.cumsum() - sizes
        self._orders = orders

    @classmethod
    def of(cls, videos: Sequence[Sequence[str]]) -> Self:
        """The index of each video's references."""
        references = _Sentences.of(text for texts in videos for text in texts)
        sizes = np.array(list(map(len, videos)), np.int64)
        orders = [_indexed(occurrences, sizes) for occurrences in references.occurrences()]
        return cls(references.vocabulary, references.lengths, sizes, orders)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The index that a model of format 3 stored."""
        orders = [_Order(*(arrays[f"{field.name}.{order}"] for field in fields(_Order))) for order in range(ORDERS)]
        return cls(arrays["words"].tobytes().decode().split(), arrays["lengths"], arrays["sizes"], orders)

    def cider(self, captions: Sequence[str], videos: Positions) -> np.ndarray:
        """Each caption's CIDEr-D, as a fraction, against its video or against each in its row of `videos`."""
        rows = np.asarray(videos).reshape(len(captions), -1)
        step = max(1, _PAIRS_AT_ONCE // rows.shape[1])
        parts = [self._cider(captions[at : at + step], rows[at : at + step]) for at in range(0, len(captions), step)]
        return np.concatenate(parts).reshape(np.shape(videos))

    def _cider(self, captions: Sequence[str], videos: np.ndarray) -> np.ndarray:
        """CIDEr-D for each pair of a caption and a video in its row of `videos`, as one flat array."""
        sentences = _Sentences.of(captions)
        videos_a_caption = videos.shape[1]
        totals = np.zeros(videos.size)
        for order, counted in zip(self._orders, self._counted(sentences), strict=True):
            weights = self._tf_idf_weights(order, counted, len(captions))
            is_known = counted.grams >= 0
            owners, grams, counts, weights = (values[is_known] for values in (*counted, weights))

            # A hit is one n-gram of a caption in one reference of one of that caption's videos.
            wanted = videos[owners] * len(order.keys) + grams[:, None]
            hits, uses = _equal_pairs(wanted.ravel(), order.places)
            entries, columns = np.divmod(hits, videos_a_caption)
            references = order.references[uses]
            reference_counts = order.counts[uses]
            clipped = np.minimum(counts[entries], reference_counts)
            overlaps = clipped * weights[entries] * reference_counts * order.inverse_norms[references]
            apart = sentences.lengths.clip(min=1)[owners[entries]] - self._lengths[references].clip(min=1)
            length_penalties = np.exp(apart**2 / (-2 * CIDER_SIGMA**2))
            pairs = owners[entries] * videos_a_caption + columns
            totals += np.bincount(pairs, overlaps * length_penalties, videos.size)
        return 10 * totals / ORDERS / self._sizes[videos.ravel()]

    def _tf_idf_weights(self, order: _Order, counted: _CaptionGrams, caption_count: int) -> np.ndarray:
        """For each n-gram of each caption: its squared rarity, over the length of the caption's tf-idf vector."""
        is_known = counted.grams >= 0
        squares = np.full(len(counted.grams), math.log(len(self._sizes)) ** 2)
        squares[is_known] = np.log(len(self._sizes) / order.videos_with[counted.grams[is_known]]) ** 2
        squared_norms = np.bincount(counted.captions, counted.counts**2 * squares, caption_count)
        return squares * _inverse_roots(squared_norms)[counted.captions]

    def bleu_counts(self, captions: Sequence[str], videos: Positions) -> list[list[int]]:
        """For each caption against its video, the counts that `bleu_scores` takes."""
        videos = np.asarray(videos)
        sentences = _Sentences.of(captions)
        matches = []
        for order, (owners, grams, counts) in zip(self._orders, self._counted(sentences), strict=True):
            wanted = np.where(grams >= 0, videos[owners] * len(order.keys) + grams, -1)
            entries, uses = _equal_pairs(wanted, order.places)
            most_in_a_reference = np.zeros(len(grams), np.int64)
            np.maximum.at(most_in_a_reference, entries, order.counts[uses].astype(np.int64))
            matches.append(np.bincount(owners, np.minimum(counts, most_in_a_reference), len(captions)))
        candidates = [(sentences.lengths - order).clip(min=0) for order in range(ORDERS)]
        closest = self._closest_lengths(sentences.lengths, videos)
        return np.column_stack([*matches, *candidates, sentences.lengths, closest]).astype(np.int64).tolist()

    def _closest_lengths(self, lengths: np.ndarray, videos: np.ndarray) -> np.ndarray:
        """For each length, the nearest one among its video's references. A tie goes to the shorter."""
        sizes = self._sizes[videos]
        owners, references = _spread(self._first_references[videos], sizes)
        reference_lengths = self._lengths[references]
        nearest_first = np.lexsort((reference_lengths, abs(reference_lengths - lengths[owners]), owners))
        return reference_lengths[nearest_first][sizes.cumsum() - sizes]

    def typicality(self) -> np.ndarray:
        """For each reference, its CIDEr against all videos up to a factor, but for the clipping and the lengths."""
        totals = np.zeros(len(self._lengths))
        shares = np.repeat(1 / self._sizes, self._sizes)  # of each reference in its video
        for order in self._orders:
            grams = order.places % max(len(order.keys), 1)
            rarity = np.log(len(self._sizes) / order.videos_with)
            weights = order.counts * rarity[grams] * order.inverse_norms[order.references]
            in_all_videos = np.bincount(grams, weights * shares[order.references])
            totals += np.bincount(order.references, weights * in_all_videos[grams], len(totals))
        return totals

    def _counted(self, captions: _Sentences) -> Iterator[_CaptionGrams]:
        """Count the captions' n-grams of each length in turn, and look them up in the index.

        Captions have word ids of their own, so that two words which no reference has stay apart.
        """
        word_ids = np.array([self._word_ids.get(word, -1) for word in captions.vocabulary], np.int64)
        gram_ids = np.zeros(1, np.int64)  # in the index, of the n-grams that are one word shorter
        for order, (keys, sentences, grams) in zip(self._orders, captions.occurrences(), strict=True):
            first_words = gram_ids[keys // max(len(word_ids), 1)]
            last_word = word_ids[keys % max(len(word_ids), 1)]
            is_unknown = (first_words < 0) | (last_word < 0)
            index_keys = np.where(is_unknown, -1, first_words * len(self._word_ids) + last_word)
            known, ids = _equal_pairs(index_keys, order.keys)
            gram_ids = np.full(len(keys), -1)
            gram_ids[known] = ids
            pairs, counts = np.unique(sentences.astype(np.int64) * len(keys) + grams, return_counts=True)
            owners, own_grams = np.divmod(pairs, max(len(keys), 1))
            yield _CaptionGrams(owners, gram_ids[own_grams], counts)


def _indexed(occurrences: _Occurrences, sizes: np.ndarray) -> _Order:
    """Sort and count the references' n-grams of one length. `sizes` are the videos' numbers of references."""
    keys = occurrences.keys
    video_of_reference = np.repeat(np.arange(len(sizes)), sizes)
    places = video_of_reference[occurrences.sentences] * len(keys) + occurrences.grams
    by_place = places.argsort(kind="stable")
    places = places[by_place]
    references = occurrences.sentences[by_place]

    # The occurrences of one n-gram in one reference now lie together, and become one use.
    firsts = np.flatnonzero(np.diff(places, prepend=-1) | np.diff(references, prepend=-1))
    counts = np.diff(firsts, append=len(places))
    places = places[firsts]
    references = references[firsts]

    grams = places % max(len(keys), 1)
    is_first_in_its_video = np.diff(places, prepend=-1) > 0
    videos_with = np.bincount(grams[is_first_in_its_video], minlength=len(keys))
    tf_idf = counts * np.log(len(sizes) / videos_with)[grams]
    inverse_norms = _inverse_roots(np.bincount(references, tf_idf**2, len(video_of_reference)))
    return _Order(keys, _in_smallest_type(videos_with), places, references, _in_smallest_type(counts), inverse_norms)


def _equal_pairs(wanted: np.ndarray, ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of a place in `wanted` and one in the sorted array `ordered` whose values are equal."""
    starts = ordered.searchsorted(wanted)
    return _spread(starts, ordered.searchsorted(wanted, "right") - starts)


def _spread(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Write ranges out: for each number in each range, which range it is in, and the number itself."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (starts - sizes.cumsum() + sizes)[owners]


def _inverse_roots(squares: np.ndarray) -> np.ndarray:
    """One over each square root, or 0 for a square of 0."""
    return np.divide(1, np.sqrt(squares), out=np.zeros(len(squares)), where=squares > 0)


def _in_smallest_type(counts: np.ndarray) -> np.ndarray:
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))
