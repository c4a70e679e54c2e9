"""Text as its words and what stands between them, from which it can be put together again exactly."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

import regex

from reelcap.data.text.scripts import UNSPACED_CHARACTER, UNSPACED_LETTER, is_unspaced

_LETTERS = rf"[[\p{{L}}\p{{N}}]--{UNSPACED_LETTER}][[\p{{L}}\p{{N}}\p{{M}}\u200c\u200d]--{UNSPACED_LETTER}]*"
_WORD = regex.compile(rf"({UNSPACED_CHARACTER}|{_LETTERS}(?:(?:['’-]|(?<=\d)[.,:](?=\d)){_LETTERS})*)", regex.V1)
_SENTENCE_END = regex.compile(r"[.!?:]")

CASES: dict[str, Callable[[str], str]] = {
    "": lambda word: word,
    "capital": lambda word: word[:1].upper() + word[1:],
    "lower": str.lower,
    "upper": str.upper,
}
"""The ways in which a word's usual spelling may be changed."""


def split_written(text: str) -> tuple[list[str], list[str]]:
    """The words, such as O'Neil, t-shirt, 1,000 and 猫; and the gap before each of them and after the last."""
    parts = _WORD.split(text)
    return parts[1::2], parts[::2]


def usual_gap(before: str | None, word: str) -> str:
    """What usually stands between the word `before` and `word`: a space, unless their script has none."""
    return "" if before is None or is_unspaced(before) or is_unspaced(word) else " "


def case_of(word: str, usual: str) -> str | None:
    """The first of `CASES` that makes `word` of its usual spelling."""
    return next((name for name, change in CASES.items() if change(usual) == word), None)


def usual_spellings(captions: Iterable[tuple[list[str], list[str]]]) -> dict[str, list[str]]:
    """For each word in lower case, its spellings, the usual one first. Captions come from `split_written`.

    A capital that starts a sentence says little, so the spellings inside sentences count first.
    """
    anywhere: Counter[str] = Counter()
    inside: Counter[str] = Counter()
    for words, gaps in captions:
        anywhere.update(words)
        inside.update(
            word for word, gap in zip(words[1:], gaps[1:], strict=False) if gap == " " or not _SENTENCE_END.search(gap)
        )
    spellings = defaultdict(list)
    for word in sorted(anywhere, key=lambda word: (-inside[word], not word.islower(), -anywhere[word], word)):
        spellings[word.lower()].append(word)
    return spellings
