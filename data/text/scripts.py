"""Writing systems: which have no spaces between words, and which a text is in."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

import regex

# Line_Break=SA is Unicode's class for Thai, Lao, Khmer, Myanmar and their kin.
UNSPACED_LETTER = r"[[\p{L}\p{Nl}]&&[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Yi}\p{Line_Break=SA}]--\p{Lm}]"
UNSPACED_CHARACTER = rf"[{UNSPACED_LETTER}ーｰ々ゝゞヽヾๆໆ][\p{{M}}ﾞﾟ]*"
"""A pattern for `regex.V1`: one letter with its marks, or a sign that lengthens or repeats one."""

_CHARACTER = regex.compile(UNSPACED_CHARACTER, regex.V1)
_NAMES = dict.fromkeys(["CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "IDEOGRAPHIC"], "Chinese or Japanese")


def is_unspaced(text: str) -> bool:
    """Whether a text holds any character of a script that has no spaces between words, such as Chinese or Thai."""
    return not text.isascii() and _CHARACTER.search(text) is not None


def spaced_out(text: str) -> str:
    """`text` with spaces around each character of a script that has none."""
    return text if text.isascii() else _CHARACTER.sub(r" \g<0> ", text)


def script_shares(texts: Iterable[str]) -> dict[str, float]:
    """Each script's share of the letters, the largest first."""
    characters = Counter("".join(texts))
    letters: Counter[str] = Counter()
    for character, count in characters.items():
        if character.isalpha():
            name = unicodedata.name(unicodedata.normalize("NFKC", character)[0], "other").split()[0]
            letters[_NAMES.get(name, name.title())] += count
    return {script: count / letters.total() for script, count in letters.most_common()}
