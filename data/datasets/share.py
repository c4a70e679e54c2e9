"""`--shard I/N`: one job's share of work that several jobs divide without talking to one another."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from reelcap.data.datasets.splits import stable_fraction
from reelcap.data.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Share:
    """The share of job number `index`, counting from 0, among so many `jobs`."""

    index: int = 0
    jobs: int = 1

    @classmethod
    def named(cls, shard: str | None) -> "Share":
        """The share that a value of `--shard` names. Without a value, it is all the work."""
        if not shard:
            return cls()
        numbers = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", shard)
        if not numbers or int(numbers[1]) >= int(numbers[2]):
            raise InputError(f"--shard {shard}: give I/N, where I counts from 0. Four jobs are 0/4, 1/4, 2/4 and 3/4.")
        return cls(int(numbers[1]), int(numbers[2]))

    def has_video(self, video: Path, folder: Path) -> bool:
        """Whether a video is this job's. Only its path within `folder` decides, so adding videos moves no other."""
        name = "/".join(video.parts[len(folder.parts) :])
        # The prefix keeps this apart from the hash that chooses splits.
        return int(self.jobs * stable_fraction(f"share {name!a}")) == self.index

    def dealt(self, items: Sequence[T]) -> Sequence[T]:
        """This job's items, when they are dealt to the jobs in turn."""
        return items[self.index :: self.jobs]


EVERYTHING = Share()
