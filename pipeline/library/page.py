"""The page of a captioned library."""

from collections.abc import Mapping, Sequence

from pipeline.library.results import Captioned
from pipeline.report.pages import in_base64, render


def library_page(
    parts: Sequence[Captioned], failed: Mapping[str, str], notes: Sequence[str], credit: Mapping[str, str]
) -> str:
    clips = [
        {
            "id": str(part.video),
            "label": f"{_clock(part.start_seconds)} to {_clock(part.end_seconds)}",
            "caption": part.caption,
            "references": [candidate.text for candidate in part.candidates[1:]],
            "filmstrip": in_base64(part.filmstrip),
        }
        for part in parts
    ]
    videos, seconds = len({part.video for part in parts}), sum(part.end_seconds - part.start_seconds for part in parts)
    title = f"{videos:,} video{'s' * (videos != 1)}"
    return render(
        "library.html.j2", title=title, seconds=seconds, notes=notes, failed=failed, clips=clips, credit=credit
    )


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{hours}:{tenths / 10:04.1f}"
