"""The spoken words in what Whisper writes, which may have notes on sounds, and may go round in a loop."""

import re

LOOP_RATIO = 3
"""A text whose runs of letters come more than this many times each may be a loop."""
MOST_CHARACTERS_A_SECOND = 25
"""A speaker who repeats something is slower than this."""
UNFINISHED = "[…]"
"""Ends the words of an utterance that Whisper could not write to its end."""
_NOT_SPOKEN = re.compile(r"\[[^]]*]|\([^)]*\)|\*[^*]*\*|[♪♫]")
"""Whisper's notes on sounds, such as [Music]."""
_LOOP = re.compile(r"(.+?)\1{2,}.*")


def spoken_words(text: str) -> str:
    """Whisper's text without its notes on sounds; empty if no word is left."""
    words = " ".join(_NOT_SPOKEN.sub(" ", text).split())
    return words if re.search(r"\w", words) else ""


def is_loop(words: str, seconds: float) -> bool:
    """Whether a text says one thing over and over, more often than a speaker could in so many seconds."""
    if len(words) <= MOST_CHARACTERS_A_SECOND * seconds:
        return False
    runs = [words[start : start + 6] for start in range(len(words) - 5)]
    return len(runs) > max(LOOP_RATIO * len(set(runs)), 40)


def as_unfinished(words: str) -> str:
    """Words that Whisper did not finish, with one round of any loop, and a mark that says so."""
    once = _LOOP.sub(r"\1", words).rstrip(" \N{REPLACEMENT CHARACTER}")
    return f"{once} {UNFINISHED}"
