"""A clip's part of its file, and how that shows in the clip's id."""

import math

Span = tuple[float, float]
"""A clip's start and end in seconds."""

Cue = tuple[float, float, str]
"""Start and end in seconds, and the text."""

WHOLE: Span = (0.0, math.inf)


def with_span(name: str, span: Span) -> str:
    """A clip's id with its times, to the millisecond: `film@5-20.25`, or `film@5-end` if it runs to the end."""
    start, end = span
    return f"{name}@{_time_in_id(start)}-{_time_in_id(end)}"


def _time_in_id(seconds: float) -> str:
    if seconds == math.inf:
        return "end"
    return f"{seconds:.3f}".rstrip("0").rstrip(".")


def is_all_of(span: Span, duration_seconds: float) -> bool:
    """Whether a file is as long as this span, whose times then only say where it was cut from.

    Cutting is inexact, so a span that does not fit in the file may differ more.
    """
    start, end = span
    if end == math.inf:
        return start <= 0
    fits_in_file = end <= duration_seconds + 0.1
    slack = 0.1 if fits_in_file else min(1.5, max(0.25, 0.15 * (end - start)))
    return abs(end - start - duration_seconds) <= slack
