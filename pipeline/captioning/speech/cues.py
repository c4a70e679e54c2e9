"""The words of a video's cues that fall in one clip, and putting a person's words in their place."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

import regex

from reelcap.data.spans import Cue
from reelcap.data.text.scripts import UNSPACED_CHARACTER, UNSPACED_LETTER, is_unspaced

_WORD = regex.compile(rf"(?:{UNSPACED_CHARACTER}\p{{P}}*|[\S--{UNSPACED_LETTER}]+) ?", regex.V1)


def words_within(cues: Sequence[Cue], start_seconds: float, end_seconds: float) -> str:
    spoken = ""
    for _, _, words in _cut(cues, start_seconds, end_seconds):
        spoken += words if not spoken or is_unspaced(words[:2]) else f" {words}"
    return spoken


def with_correction(cues: Sequence[Cue], start_seconds: float, end_seconds: float, text: str) -> list[Cue]:
    """Each word of a clip's corrected `text` goes to the cue of the word that it follows or replaces."""
    own = list(_cut(cues, start_seconds, end_seconds)) or [(start_seconds, end_seconds, "")]
    old = [(word.strip(), number) for number, cue in enumerate(own) for word in _WORD.findall(cue[2])] or [("", 0)]
    new, texts = _WORD.findall(text), [""] * len(own)
    for _, first, stop, begin, end in SequenceMatcher(
        None, [word for word, _ in old], list(map(str.strip, new))
    ).get_opcodes():
        for at in range(begin, end):
            place = first + (at - begin) * (stop - first) // (end - begin) if stop > first else max(first - 1, 0)
            texts[old[place][1]] += new[at]
    corrected = [(first, last, words.strip()) for (first, last, _), words in zip(own, texts, strict=True) if words]
    return [*_cut(cues, -1, start_seconds), *corrected, *_cut(cues, end_seconds, float("inf"))]


def _cut(cues: Sequence[Cue], start_seconds: float, end_seconds: float) -> Iterator[Cue]:
    """A cue that crosses an edge is divided as if its letters came at an even pace."""
    for first, last, text in cues:
        if start_seconds <= first and last <= end_seconds:
            yield first, last, text
        elif first < end_seconds and last > start_seconds:
            timed = (
                (first + (last - first) * sum(word.span()) / 2 / len(text), word[0]) for word in _WORD.finditer(text)
            )
            if words := "".join(word for seconds, word in timed if start_seconds <= seconds < end_seconds).strip():
                yield max(first, start_seconds), min(last, end_seconds), words
