"""How far the captioning of a library is, clip by clip."""

from pathlib import Path

from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.progress import Update

_PARTS = 1000
"""Of each video, so that a long one moves the bar too."""


class LibraryProgress:
    def __init__(self, videos: int, update: Update) -> None:
        self._videos, self._update = videos, update
        self._done, self._begun = set[Path](), dict[Path, float]()

    def add(self, *results: Captioned | VideoCaptions) -> None:
        place = ""
        for result in results:
            if isinstance(result, VideoCaptions):
                self._begun.pop(result.video, None)
                self._done.add(result.video)
            elif result.video not in self._done:
                self._begun[result.video] = result.share
                place = f", at {result.end_seconds:.0f} s of {result.video.name}" * (result.share < 1)
        done = len(self._done) + sum(self._begun.values())
        self._update(round(done * _PARTS), self._videos * _PARTS, f"{int(done):,} of {self._videos:,} videos{place}")
