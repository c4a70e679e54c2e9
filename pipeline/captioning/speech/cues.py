"""The words of a video's cues that fall in one clip, and putting a person's words in their place."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

import regex

from reelcap.data.spans import Cue
from reelcap.data.text.scripts import UNSPACED_CHARACTER, UNSPACED_LETTER, is_unspaced

_WORD = regex.compile(rf"(?:{UNSPACED_CHARACTER}\p{{P}}*|[\S--{UNSPACED_LETTER}]+) ?", regex.V1)
"""A word and the space after it. In a script without spaces, it is one character and its punctuation."""


def words_within(cues: Sequence[Cue], start_seconds: float, end_seconds: float) -> str:
    """The words that are spoken between two times, as one text."""
    spoken = ""
    for _, _, words in _cut(cues, start_seconds, end_seconds):
        if spoken and not is_unspaced(words[:2]):
            spoken += " "
        spoken += words
    return spoken


def with_correction(cues: Sequence[Cue], start_seconds: float, end_seconds: float, text: str) -> list[Cue]:
    """A video's cues, with a person's `text` in place of the words between two times."""
    of_clip = list(_cut(cues, start_seconds, end_seconds)) or [(start_seconds, end_seconds, "")]
    new_texts = _shared_out(text, [words for _, _, words in of_clip])
    corrected = [(start, end, new.strip()) for (start, end, _), new in zip(of_clip, new_texts, strict=True) if new]
    return [*_cut(cues, -1, start_seconds), *corrected, *_cut(cues, end_seconds, float("inf"))]


def _shared_out(text: str, old_texts: Sequence[str]) -> list[str]:
    """`text` in a part for each of `old_texts`. Each word goes to the part of the word that it follows or replaces."""
    old_words: list[str] = []
    owners: list[int] = []  # for each old word, the number of its text
    for number, old_text in enumerate(old_texts):
        for word in _WORD.findall(old_text):
            old_words.append(word.strip())
            owners.append(number)
    new_words = _WORD.findall(text)
    parts = [""] * len(old_texts)
    if not old_words:
        parts[0] = "".join(new_words)
        return parts
    edits = SequenceMatcher(None, old_words, [word.strip() for word in new_words]).get_opcodes()
    for _, old_start, old_stop, new_start, new_stop in edits:
        for position in range(new_start, new_stop):
            if old_stop > old_start:  # the new words are spread evenly over those that they replace
                old_position = old_start + (position - new_start) * (old_stop - old_start) // (new_stop - new_start)
            else:
                old_position = max(old_start - 1, 0)
            parts[owners[old_position]] += new_words[position]
    return parts


def _cut(cues: Sequence[Cue], start_seconds: float, end_seconds: float) -> Iterator[Cue]:
    """The cues between two times. One that crosses an edge is divided as if its letters came at an even pace."""
    for cue_start, cue_end, text in cues:
        if start_seconds <= cue_start and cue_end <= end_seconds:
            yield cue_start, cue_end, text
        elif cue_start < end_seconds and cue_end > start_seconds:
            inside = []
            for word in _WORD.finditer(text):
                middle_seconds = cue_start + (cue_end - cue_start) * (word.start() + word.end()) / 2 / len(text)
                if start_seconds <= middle_seconds < end_seconds:
                    inside.append(word[0])
            if words := "".join(inside).strip():
                yield max(cue_start, start_seconds), min(cue_end, end_seconds), words
