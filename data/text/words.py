"""Captions to words and back, splitting as the PTB tokenizer behind published scores does, with no Java."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

from reelcap.data.text.scripts import spaced_out

_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_FUSED = {
    "cannot": ("can", "not"),
    "gimme": ("gim", "me"),
    "gonna": ("gon", "na"),
    "gotta": ("got", "ta"),
    "lemme": ("lem", "me"),
    "wanna": ("wan", "na"),
}
_ABBREVIATIONS = "mr|mrs|ms|dr|prof|st|jr|sr|vs|etc|inc|co|corp|ltd|mt|bros"
_CLITIC = "n't|'(?:s|m|d|re|ve|ll)"
_APOSTROPHES = str.maketrans({"’": "'", "‘": "'", "`": "'", "\xad": None})
_PLAIN = re.compile("[a-z0-9 ]*")
_ENDS_IN_CLITIC = re.compile(rf"(.+)({_CLITIC})")
_SPACE_TO_CLOSE = re.compile(rf"(?<=\w) (?=(?:{_CLITIC})(?: |$))|(?<=[(\[{{$]) | (?=[)\]}}%])")
_SPLIT_FUSED = re.compile(r"(?<!\S)(?:{})(?!\S)".format("|".join(" ".join(parts) for parts in _FUSED.values())))


def tokenize(text: str) -> list[str]:
    """Lower-case words without punctuation: "A man's dog doesn't run." gives a man 's dog does n't run."""
    text = text.lower()
    if _PLAIN.fullmatch(text) and _FUSED.keys().isdisjoint(words := text.split()):
        return words
    text = unicodedata.normalize("NFC", text.translate(_APOSTROPHES))
    return [token for chunk in text.split() for token in _split_chunk(chunk)]


def scored_words(text: str) -> list[str]:
    """The words that every metric counts: `tokenize`'s, with each character a word in scripts without spaces."""
    return tokenize(spaced_out(text))


def scored_text(text: str) -> str:
    """The words that every metric counts, joined by spaces."""
    return " ".join(scored_words(text))


def detokenize(tokens: Sequence[str]) -> str:
    """Readable text that `tokenize` turns back into the same tokens."""
    symbols = {name: bracket for bracket, name in _BRACKETS.items()}
    spaced = " ".join(symbols.get(token, token) for token in tokens)
    joined = _SPACE_TO_CLOSE.sub("", _SPLIT_FUSED.sub(lambda match: match[0].replace(" ", ""), spaced))
    return joined if tokenize(joined) == list(tokens) else spaced


@functools.lru_cache(maxsize=1 << 16)
def _split_chunk(chunk: str) -> tuple[str, ...]:
    """The tokens in a run of characters without spaces."""
    pieces = [chunk] if chunk.isalnum() else _token_pattern().findall(chunk)
    return tuple(token for piece in pieces for token in _split_piece(piece))


def _split_piece(piece: str) -> tuple[str, ...]:
    """A word or sign as PTB tokens: "doesn't" gives does n't, "gonna" gives gon na, and "(" gives -lrb-."""
    clitics: list[str] = []
    while match := _ENDS_IN_CLITIC.fullmatch(piece):
        piece = match[1]
        clitics.insert(0, match[2])
    if piece in _FUSED:
        return (*_FUSED[piece], *clitics)
    return (_BRACKETS.get(piece, piece), *clitics)


@functools.cache
def _token_pattern() -> re.Pattern[str]:
    # `\w` leaves out combining marks, which are the vowels of Hindi and Thai, and the joiners inside Persian words.
    marks = "".join(mark for mark in map(chr, range(0x300, 0x1F000)) if unicodedata.category(mark).startswith("M"))
    letter = rf"[\w{marks}\u200c\u200d]"
    return re.compile(
        rf"""
          -[lr][rsc]b-                                      # a bracket that is already a token
        | (?:(?:[a-z]\.){{2,}}|(?:{_ABBREVIATIONS})\.)(?!\w)  # u.s.  mr.
        | (?:{_CLITIC})(?!{letter})
        | [^\W_]{letter}*(?:(?:[-/&']|(?<=\d)[.,:](?=\d)|(?<!\d)\.(?!\d))[^\W_]{letter}*)*  # t-shirt  1,000  a.com
        | [?!]{{2,}}
        | [()\[\]{{}}$%&#@*+=/<>|^~\\£€¥°]
        """,
        re.VERBOSE,
    )


class WordCounter(dict[str, int]):
    """Counts captions' words quickly, by remembering how many are in each run of characters without spaces."""

    def __init__(self) -> None:
        self.words: set[str] = set()
        """All the different words so far."""

    def __missing__(self, run: str) -> int:
        words = scored_words(run)
        self.words.update(words)
        self[run] = len(words)
        return len(words)

    def lengths(self, captions: Iterable[str]) -> list[int]:
        """The number of words in each caption."""
        count = self.__getitem__
        return [sum(map(count, caption.split())) for caption in captions]
