"""The cost of the work that is left: its line, its JSON, and whether the disk can hold it."""

import shutil
from collections import Counter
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
    """By stage; None if some stage could not be timed."""
    at_most: bool = False
    """Whether the work may well end sooner, as with early stopping."""
    cache_bytes: float = 0
    out_bytes: float = 0
    sized: bool = True
    """False if there was no trial to give those two."""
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
        time = "not known"
        if self.seconds is not None:
            total = sum(self.seconds.values())
            large = [f"{stage} {duration(its)}" for stage, its in self.seconds.items() if its >= max(1, total / 20)]
            time = f"{'at most ' * self.at_most}about {duration(total)}" + f" ({', '.join(large)})" * (len(large) > 1)
        disk = size(self.disk_bytes) if self.sized else "not known"
        passing = f", and {size(self.checkpoint_bytes)} more during training" * (self.checkpoint_bytes >= 1e8)
        downloads = [f"{name} ({size(its) if its else 'size not known'})" for name, its in self.downloads.items()]
        return (
            f"To {self.work}: {self.videos_left:,} of {self.videos:,} videos. Time: {time}. "
            f"Disk: {disk}{passing}. To download: {', '.join(downloads) or 'nothing'}."
        )

    def to_json(self) -> dict[str, object]:
        return {
            "videos": self.videos,
            f"to_{self.work}": self.videos_left,
            "seconds": None if self.seconds is None else round(sum(self.seconds.values()), 1),
            "disk_bytes": self.disk_bytes if self.sized else None,
            "download_bytes": self.download_bytes,
            "at_most": self.at_most,
            "stage_seconds": {stage: round(its, 1) for stage, its in (self.seconds or {}).items()},
            "checkpoint_bytes": round(self.checkpoint_bytes),
            "downloads": self.downloads,
            "notes": self.notes,
        }

    def require_room(self, cache: Path, out: Path) -> None:
        """The two folders may be on one disk or on two."""
        needed, folders = Counter[int](), dict[int, Path]()
        in_cache = self.cache_bytes + self.checkpoint_bytes + self.download_bytes
        for folder, its in ((cache, in_cache), (out, self.out_bytes)):
            disk = nearest_existing(folder).stat().st_dev
            needed[disk] += round(its)
            folders.setdefault(disk, folder)
        for disk, folder in folders.items():
            if needed[disk] > (free := shutil.disk_usage(nearest_existing(folder)).free):
                remedy = "see `reelcap cache prune --help`, or give another --cache" if folder == cache else ""
                raise InputError(
                    f"{folder}: this needs about {size(needed[disk])} there, and {size(free)} are free. No work was "
                    f"begun. Free some space, {remedy or 'or give another --out'}."
                )


def duration(seconds: float) -> str:
    """As roughly as an estimate deserves."""
    for unit, length, most in (("s", 1, 100), ("min", 60, 100), ("h", 3600, 48)):
        if (count := seconds / length) < most:
            return f"{count:.{1 if unit == 'h' and count < 10 else 0}f} {unit}"
    return f"{seconds / 86_400:.1f} days"


def size(count: float) -> str:
    unit, scale = ("GB", 1e9) if count >= 1e9 else ("MB", 1e6) if count >= 1e6 else ("kB", 1e3)
    return f"{count / scale:,.{0 if count >= 100 * scale or unit == 'kB' else 1}f} {unit}"
