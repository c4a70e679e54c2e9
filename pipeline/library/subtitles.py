"""Captions of a video's parts as SRT or WebVTT, in cues that are easy to read."""

import html
import io
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

import regex
from rich.cells import cell_len

from reelcap.data.spans import Cue
from reelcap.data.text.scripts import UNSPACED_CHARACTER, UNSPACED_LETTER

LINE_WIDTH = 42
"""The most characters of a line, where a Chinese or Japanese one counts as two."""
LINES_A_CUE = 2
# A line may end after a space, or between characters of an unspaced script, but never before punctuation.
_UNBROKEN = regex.compile(
    rf"\p{{Ps}}*{UNSPACED_CHARACTER}[\p{{P}}ー--\p{{Ps}}]* ?|[\S--{UNSPACED_LETTER}]+(?: [!?:;»]+(?!\S))? ?", regex.V1
)
# SRT has no escapes, and players obey HTML tags and {\an8} codes in it, so those characters become look-alikes.
_INERT_IN_SRT = str.maketrans("<>{}", "‹›()")


def subtitles(cues: Iterable[Cue], format_name: str) -> str:
    """The text of a file of subtitles, in the format "srt" or "vtt"."""
    import webvtt  # which a GPU image lacks

    def inert(line: str) -> str:
        return html.escape(line, quote=False) if format_name == "vtt" else line.translate(_INERT_IN_SRT)

    captions = [
        webvtt.Caption(_clock(start), _clock(end), list(map(inert, lines)))
        for cue in _joined(cues)
        for start, end, lines in _divided(*cue)
    ]
    text = io.StringIO()
    webvtt.WebVTT(captions=captions).write(text, format=format_name)
    return text.getvalue().rstrip() + "\n"


def _joined(cues: Iterable[Cue]) -> list[Cue]:
    """The cues that have text, with neighbours that say the same joined into one."""
    joined: list[Cue] = []
    for start, end, spaced in cues:
        text = " ".join(spaced.split())
        if joined and joined[-1][1:] == (start, text):
            start = joined.pop()[0]
        if text:
            joined.append((start, end, text))
    return joined


def _divided(start: float, end: float, text: str) -> Iterator[tuple[float, float, list[str]]]:
    """The times and lines of a cue. A long one becomes several, each shown for a time in proportion to its length."""
    lines = _evenly_wrapped(text)
    pieces = [lines[at : at + LINES_A_CUE] for at in range(0, len(lines), LINES_A_CUE)]
    lengths = [max(1, sum(map(cell_len, piece))) for piece in pieces]
    total = sum(lengths)
    times = [start + (end - start) * length / total for length in accumulate(lengths, initial=0)]
    for (piece_start, piece_end), piece in zip(pairwise(times), pieces, strict=True):
        yield piece_start, piece_end, piece


def _evenly_wrapped(text: str) -> list[str]:
    """A text in as few lines as it needs, and in the narrowest that will do."""
    fewest = len(_wrapped(text, LINE_WIDTH))
    wrappings = (_wrapped(text, width) for width in range(1, LINE_WIDTH + 1))
    return next(lines for lines in wrappings if len(lines) <= fewest)


def _wrapped(text: str, width: int) -> list[str]:
    """A text in lines of at most `width`, unless a single word is wider."""
    lines = [""]
    for piece in _UNBROKEN.findall(text):
        if lines[-1] and cell_len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return [line.rstrip() for line in lines]


def _clock(seconds: float) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}.{milliseconds:03}"
