"""How far the captioning of a library is, clip by clip."""

from pathlib import Path

from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.progress import Update

_TICKS = 1000
"""How many ticks of the bar a video has, so that a long one moves it too."""


class LibraryProgress:
    def __init__(self, videos: int, update: Update) -> None:
        self._videos = videos
        self._update = update
        self._done: set[Path] = set()
        self._begun: dict[Path, float] = {}
        """How much is done of each video that is not finished."""

    def add(self, *results: Captioned | VideoCaptions) -> None:
        """Count finished clips and videos, and show the progress."""
        place = ""
        for result in results:
            if isinstance(result, VideoCaptions):
                self._begun.pop(result.video, None)
                self._done.add(result.video)
            elif result.video not in self._done:
                self._begun[result.video] = result.share
                place = f", at {result.end_seconds:.0f} s of {result.video.name}" if result.share < 1 else ""
        done = len(self._done) + sum(self._begun.values())
        self._update(round(done * _TICKS), self._videos * _TICKS, f"{int(done):,} of {self._videos:,} videos{place}")
