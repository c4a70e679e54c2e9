"""Clips by the words of their names, captions and speech."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import regex

from reelcap.data.text.scripts import spaced_out

_WORD, _ACCENT = regex.compile(r"[\p{L}\p{N}\p{M}]+"), regex.compile("[\u0300-\u036f]")
EMPTY_WORDS = frozenset("a an the is are of in on at to and with".split())  # noqa: SIM905


def words_of(text: str) -> list[str]:
    """Without case and accents. In a script without spaces, each character is one."""
    plain = text.lower() if text.isascii() else _ACCENT.sub("", unicodedata.normalize("NFKD", text)).casefold()
    return _WORD.findall(spaced_out(plain))


class WordIndex:
    """One text for each clip."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts, rows = list[str](), defaultdict[str, list[int]](list)
        for row, words in enumerate(map(words_of, texts)):
            self._texts.append(f" {' '.join(words)} ")
            for word in set(words):
                rows[word].append(row)
        self._rows = {word: np.array(its, np.int32) for word, its in rows.items()}

    def shares(self, words: Sequence[str]) -> np.ndarray:
        """How much of the query each text has, from 0 to 1. A rare word counts for more."""
        found, total = np.zeros(len(self._texts)), 0.0
        for word in set(words) - EMPTY_WORDS or set(words):
            rows = self._rows.get(word, np.zeros(0, np.int32))
            found[rows] += (weight := math.log(1 + len(self._texts) / (1 + len(rows))))
            total += weight
        return found / (total or 1)

    def with_phrase(self, words: Sequence[str]) -> list[int]:
        """The texts that have these very words, one after another."""
        phrase, rarest = f" {' '.join(words)} ", min((self._rows.get(word, ()) for word in words), key=len)
        return [row for row in map(int, rarest) if phrase in self._texts[row]]

    def equal_to(self, words: Sequence[str]) -> list[int]:
        length = len(" ".join(words)) + 2
        return [row for row in self.with_phrase(words) if len(self._texts[row]) == length]
