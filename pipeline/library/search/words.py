"""Clips by the words of their names, captions and speech."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import regex

from reelcap.data.text.scripts import spaced_out

_WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+")
_ACCENT = regex.compile("[\u0300-\u036f]")
STOP_WORDS = frozenset("a an the is are of in on at to and with".split())  # noqa: SIM905


def words_of(text: str) -> list[str]:
    """The words of a text, without case and accents. In a script without spaces, each character is a word."""
    plain = text.lower() if text.isascii() else _ACCENT.sub("", unicodedata.normalize("NFKD", text)).casefold()
    return _WORD.findall(spaced_out(plain))


class WordIndex:
    """Finds words in texts, which it knows by their row numbers."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts: list[str] = []
        rows_by_word = defaultdict(list)
        for row, words in enumerate(map(words_of, texts)):
            self._texts.append(f" {' '.join(words)} ")
            for word in set(words):
                rows_by_word[word].append(row)
        self._rows = {word: np.array(rows, np.int32) for word, rows in rows_by_word.items()}

    def shares(self, words: Sequence[str]) -> np.ndarray:
        """How much of the query each text has, from 0 to 1. A rare word counts for more."""
        telling_words = set(words) - STOP_WORDS
        if not telling_words:
            telling_words = set(words)
        weights = np.zeros(len(self._texts))
        total = 0.0
        for word in telling_words:
            rows = self._rows.get(word, np.zeros(0, np.int32))
            weight = math.log(1 + len(self._texts) / (1 + len(rows)))
            weights[rows] += weight
            total += weight
        return weights / (total or 1)

    def with_phrase(self, words: Sequence[str]) -> list[int]:
        """The rows of the texts that have these very words, one after another."""
        phrase = f" {' '.join(words)} "
        rows_of_rarest = min((self._rows.get(word, ()) for word in words), key=len)
        return [row for row in map(int, rows_of_rarest) if phrase in self._texts[row]]

    def equal_to(self, words: Sequence[str]) -> list[int]:
        """The rows of the texts that have these words and no others."""
        length = len(" ".join(words)) + 2
        return [row for row in self.with_phrase(words) if len(self._texts[row]) == length]
