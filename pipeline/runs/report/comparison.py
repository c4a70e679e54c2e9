"""The page of `reelcap compare`: both systems' scores, and the clips on which they differ most."""

import json
import re
from contextlib import suppress
from pathlib import Path

from reelcap.data.checksums import RECORD_ERRORS
from reelcap.pipeline.evaluation.compare import SIDES, Comparison
from reelcap.pipeline.runs.report.pages import render
from reelcap.pipeline.runs.report.private_paths import relative_names

MOST_CLIPS = 500


def comparison_page(comparison: Comparison) -> str:
    def cider(side: str, video: str) -> float:
        return round(comparison.scores[side].per_video[video]["CIDEr"], 1)

    captions = comparison.captions
    differing = [video for video in captions["a"] if captions["a"][video] != captions["b"][video]]
    gains = {video: cider("b", video) - cider("a", video) for video in differing}
    furthest_apart = sorted(differing, key=lambda video: -abs(gains[video]))[:MOST_CLIPS]
    filmstrips: dict[str, str] = {}
    for name in comparison.names.values():
        filmstrips |= _filmstrips(Path(name))
    names = relative_names(captions["a"])
    clips = [
        {
            "id": names[video],
            "cider": gains[video],
            "label": f"CIDEr {gains[video]:+.1f}",
            "sides": [
                {"name": side.upper(), "caption": captions[side][video], "cider": cider(side, video)} for side in SIDES
            ],
            "references": comparison.references[video],
            "filmstrip": filmstrips.get(names[video]),
        }
        for video in furthest_apart
    ]
    values = {"comparison": comparison, "notes": comparison.notes, "differing": len(gains), "clips": clips}
    return render("comparison.html.j2", title="A against B", **values)


def _filmstrips(run: Path) -> dict[str, str]:
    """A run's filmstrips by clip. They are read from its report, since its videos and cache may not be at hand."""
    with suppress(OSError, *RECORD_ERRORS):
        report = (run / "report.html").read_text(encoding="utf-8")
        clips = re.findall('<script id="clips".*?>(.*?)</script>', report)
        return {clip["id"]: clip["filmstrip"] for clip in json.loads(clips[0]) if clip["filmstrip"]}
    return {}
