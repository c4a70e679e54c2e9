"""Captions of a video's parts as SRT or WebVTT, in cues that are easy to read."""

import html
import io
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

import regex
from rich.cells import cell_len

from reelcap.data.spans import Cue
from reelcap.data.text.scripts import UNSPACED_CHARACTER, UNSPACED_LETTER

LINE_WIDTH, LINES = 42, 2
"""A Chinese or Japanese character is two wide."""
# A line may end after a space, or between characters of an unspaced script, but never before punctuation.
_UNBROKEN = regex.compile(
    rf"\p{{Ps}}*{UNSPACED_CHARACTER}[\p{{P}}ー--\p{{Ps}}]* ?|[\S--{UNSPACED_LETTER}]+(?: [!?:;»]+(?!\S))? ?", regex.V1
)
# SRT has no escapes, and players obey HTML tags and {\an8} codes in it, so those characters become look-alikes.
_INERT_IN_SRT = str.maketrans("<>{}", "‹›()")


def subtitles(cues: Iterable[Cue], form: str) -> str:
    import webvtt  # which a GPU image lacks

    def inert(line: str) -> str:
        return html.escape(line, quote=False) if form == "vtt" else line.translate(_INERT_IN_SRT)

    captions = [
        webvtt.Caption(_clock(start), _clock(end), list(map(inert, lines)))
        for cue in _joined(cues)
        for start, end, lines in _divided(*cue)
    ]
    text = io.StringIO()
    webvtt.WebVTT(captions=captions).write(text, format=form)
    return text.getvalue().rstrip() + "\n"


def _joined(cues: Iterable[Cue]) -> list[Cue]:
    """Neighbours that say the same become one."""
    joined: list[Cue] = []
    for start, end, spaced in cues:
        text = " ".join(spaced.split())
        if joined and joined[-1][1:] == (start, text):
            start = joined.pop()[0]
        joined += [(start, end, text)] if text else []
    return joined


def _divided(start: float, end: float, text: str) -> Iterator[tuple[float, float, list[str]]]:
    """Text of more lines than a cue has is shown in turns, each for a time in proportion to its length."""
    count = len(_wrapped(text, LINE_WIDTH))
    lines = next(even for width in range(1, LINE_WIDTH + 1) if len(even := _wrapped(text, width)) <= count)
    turns = [lines[at : at + LINES] for at in range(0, len(lines), LINES)]
    read = [0, *accumulate(sum(map(cell_len, turn)) or 1 for turn in turns)]
    for (before, after), turn in zip(pairwise(read), turns, strict=True):
        yield start + (end - start) * before / read[-1], start + (end - start) * after / read[-1], turn


def _wrapped(text: str, width: int) -> list[str]:
    lines = [""]
    for piece in _UNBROKEN.findall(text):
        if lines[-1] and cell_len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return [line.rstrip() for line in lines]


def _clock(seconds: float) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}.{milliseconds:03}"
