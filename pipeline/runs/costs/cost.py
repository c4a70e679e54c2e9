"""The cost of the work that is left: its line, its JSON, and whether the disk can hold it."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from reelcap.data.atomic import nearest_existing
from reelcap.data.errors import InputError


@dataclass(frozen=True)
class Cost:
    work: Literal["extract", "caption"]
    videos: int
    videos_left: int
    seconds: dict[str, float] | None = field(default_factory=dict)
    """By stage. It is None if some stage could not be timed, and empty if no time was asked for."""
    at_most: bool = False
    """Whether the work may well end sooner, as with early stopping."""
    cache_bytes: float = 0
    out_bytes: float = 0
    sized: bool = True
    """False if the bytes could not be worked out."""
    checkpoint_bytes: float = 0
    """In the cache, and only while training lasts."""
    downloads: dict[str, int | None] = field(default_factory=dict)
    """The bytes of each; None where they are not known."""
    notes: list[str] = field(default_factory=list)

    @property
    def download_bytes(self) -> int:
        return sum(filter(None, self.downloads.values()))

    @property
    def disk_bytes(self) -> int:
        """What stays when the work is done, with the downloads."""
        return round(self.cache_bytes + self.out_bytes) + self.download_bytes

    @property
    def line(self) -> str:
        """The cost in a few short sentences, for the terminal and the log."""
        sentences = [f"To {self.work}: {self.videos_left:,} of {self.videos:,} videos."]
        if self.seconds is None:
            sentences.append("Time: not known.")
        elif self.seconds:
            sentences.append(f"Time: {_time_text(self.seconds, self.at_most)}.")
        disk = size(self.disk_bytes) if self.sized else "not known"
        if self.checkpoint_bytes >= 1e8:
            disk += f", and {size(self.checkpoint_bytes)} more during training"
        downloads = [f"{name} ({size(count) if count else 'size not known'})" for name, count in self.downloads.items()]
        return " ".join([*sentences, f"Disk: {disk}.", f"To download: {', '.join(downloads) or 'nothing'}."])

    def to_json(self) -> dict[str, object]:
        return {
            "videos": self.videos,
            f"to_{self.work}": self.videos_left,
            "seconds": None if self.seconds is None else round(sum(self.seconds.values()), 1),
            "disk_bytes": self.disk_bytes if self.sized else None,
            "download_bytes": self.download_bytes,
            "at_most": self.at_most,
            "stage_seconds": {stage: round(seconds, 1) for stage, seconds in (self.seconds or {}).items()},
            "checkpoint_bytes": round(self.checkpoint_bytes),
            "downloads": self.downloads,
            "notes": self.notes,
        }

    def require_room(self, cache: Path, out: Path) -> None:
        """Refuse work that does not fit in the two folders, which may be on one disk or on two."""
        in_cache = round(self.cache_bytes + self.checkpoint_bytes + self.download_bytes)
        in_out = round(self.out_bytes)
        prune = "see `reelcap cache prune --help`, or give another --cache"
        if nearest_existing(cache).stat().st_dev == nearest_existing(out).stat().st_dev:
            _require_free(cache, in_cache + in_out, prune)
        else:
            _require_free(cache, in_cache, prune)
            _require_free(out, in_out, "or give another --out")


def _require_free(folder: Path, needed_bytes: int, remedy: str) -> None:
    free_bytes = shutil.disk_usage(nearest_existing(folder)).free
    if needed_bytes > free_bytes:
        raise InputError(
            f"{folder}: this needs about {size(needed_bytes)} there, and {size(free_bytes)} are free. No work was "
            f"begun. Free some space, {remedy}."
        )


def _time_text(stage_seconds: Mapping[str, float], at_most: bool) -> str:
    """The total time, followed by that of the larger stages if there are several."""
    total = sum(stage_seconds.values())
    text = f"at most about {duration(total)}" if at_most else f"about {duration(total)}"
    least = max(1, total / 20)
    large = [f"{stage} {duration(seconds)}" for stage, seconds in stage_seconds.items() if seconds >= least]
    return f"{text} ({', '.join(large)})" if len(large) > 1 else text


def duration(seconds: float) -> str:
    """A time as text, as roughly as an estimate deserves."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    if (minutes := seconds / 60) < 100:
        return f"{minutes:.0f} min"
    if (hours := seconds / 3600) < 48:
        return f"{hours:.1f} h" if hours < 10 else f"{hours:.0f} h"
    return f"{seconds / 86_400:.1f} days"


def size(count: float) -> str:
    """A number of bytes as text, such as 8.2 GB."""
    if count < 1e6:
        return f"{count / 1e3:,.0f} kB"
    unit, scale = ("GB", 1e9) if count >= 1e9 else ("MB", 1e6)
    decimals = 0 if count >= 100 * scale else 1
    return f"{count / scale:,.{decimals}f} {unit}"
