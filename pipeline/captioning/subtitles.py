"""Captions of a video's windows as SRT or WebVTT."""

import html
from collections.abc import Iterable
from typing import Literal

Cue = tuple[float, float, str]
"""Start and end in seconds, and the text."""

# SRT has no escapes, and players obey HTML tags and {\an8} codes in it, so those characters become look-alikes.
_INERT_IN_SRT = str.maketrans("<>{}", "‹›()")


def subtitles(cues: Iterable[Cue], form: Literal["srt", "vtt"]) -> str:
    blocks = ["WEBVTT\n"] if form == "vtt" else []
    for number, (start, end, text) in enumerate(cues, start=1):
        line, mark = " ".join(text.split()), "." if form == "vtt" else ","
        line = html.escape(line, quote=False) if form == "vtt" else line.translate(_INERT_IN_SRT)
        blocks.append(f"{number}\n{_clock(start, mark)} --> {_clock(end, mark)}\n{line}\n")
    return "\n".join(blocks)


def _clock(seconds: float, mark: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{mark}{milliseconds:03}"
