"""The splits that papers use on MSVD and MSR-VTT, worked out from the ids alone."""

import bisect
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Standard:
    """A dataset's published split, as two places in the order of its ids."""

    name: str
    title: str
    sizes: tuple[int, int, int]
    id_pattern: str  # its group is what the clips are ordered by
    starts: tuple[int, int] | tuple[str, str]  # of the validation and test splits, in that order

    @property
    def is_numbered(self) -> bool:
        return isinstance(self.starts[0], int)

    def assign(self, ids: Collection[str]) -> dict[str, str] | None:
        """The standard split of `ids`, if they make up one or more of its parts in full.

        Fewer clips are not enough to go by: anyone's videos may be called video1, video2, ...
        """
        splits = {}
        for video in ids:
            if not (match := re.fullmatch(self.id_pattern, video)):
                return None
            place = int(match[1]) if self.is_numbered else match[1]
            splits[video] = SPLITS[bisect.bisect_right(self.starts, place)]
        counts = Counter(splits.values())
        in_full = all(counts[split] in (0, size) for split, size in zip(SPLITS, self.sizes, strict=True))
        # MSVD's original table also describes clips that had left YouTube before the videos were collected.
        with_lost_clips = len(splits) > sum(self.sizes) and all(start in splits for start in self.starts)
        return splits if in_full or with_lost_clips else None


STANDARDS = (
    Standard("msrvtt", "MSR-VTT", (6513, 497, 2990), r"video(\d{1,4})", (6513, 7010)),
    Standard("msvd", "MSVD", (1200, 100, 670), r"vid(\d{1,4})", (1201, 1301)),
    Standard(
        "msvd",
        "MSVD",
        (1200, 100, 670),
        r"([\w-]{11}_(?:0|[1-9]\d*)_[1-9]\d*)",
        ("bQJQGoJF7_k_162_169", "eyhzdC936uk_15_27"),
    ),
)


def recognise(ids: Collection[str]) -> tuple[Standard, dict[str, str]] | None:
    """The standard dataset whose parts these ids make up, with each one's split; or None."""
    for standard in STANDARDS:
        splits = standard.assign(ids)
        # Any 100 or 670 YouTube clips might fall in one range, so a named part must begin with its own first clip.
        if splits and (standard.is_numbered or any(start in splits for start in standard.starts)):
            return standard, splits
    return None
