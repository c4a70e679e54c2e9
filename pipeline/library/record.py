"""The one hidden record of a folder's videos: which is which, where each was, and what was written of it."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, count, groupby, product
from pathlib import Path
from typing import Any, NamedTuple

from reelcap.data.atomic import write_text
from reelcap.data.paths import whole_path
from reelcap.pipeline.captioning.backends.backend import Candidate
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.library.paths import Library

RECORD = ".reelcap-videos.json"
VERSION = 2
"""Version 1 had only the videos of each table. `upgrade` reads it."""
EARLIER_ROW_IDS = 10_000
"""How many ids of earlier tables are kept. A large library keeps three tables' worth."""
_DIGEST_LENGTH = 16


class Matches(NamedTuple):
    """How well captions fit their pictures."""

    weights: str
    """The digest of SigLIP's weights."""
    values: Mapping[str, float]
    """The match of each clip, by its `match_key`."""


NO_MATCHES = Matches("", {})


class KnownClip(NamedTuple):
    start: float
    end: float
    caption: str
    """The model's caption, without corrections."""
    speech: str | None


@dataclass(eq=False)
class KnownVideo:
    path: str
    id: str = ""
    """The start of its digest, and then a number if identical files came before it. Empty if it was not hashed."""
    root: str = ""
    """The folder that was named, or else the video's own."""
    place: str = ""
    """Its path within `root`."""
    key: str = ""
    """The key of its reading."""
    clips: list[KnownClip] = field(default_factory=list)
    inode_and_time: str = ""
    """What a file keeps when it is renamed, and an identical copy does not have."""


class VideoRecord:
    def __init__(self, folder: Path) -> None:
        self.folder = whole_path(folder)
        self.copies: dict[str, list[KnownVideo]] = defaultdict(list)
        """All the videos that the folder ever had, by content, so that one which returns gets its id back."""
        self.present: dict[Path, KnownVideo] = {}
        """The videos that this run has recognised."""
        self.listed: list[KnownVideo] = []
        """The videos of the latest tables and page."""
        self.files: dict[str, list[KnownVideo]] = {}
        """The videos that each file of the folder was made from."""
        self.row_ids: list[str] = []
        """The ids of recent rows at revision 0, the latest last, for reading a table that has no ids."""
        self.timed = False
        self.matches = NO_MATCHES
        self.is_saved = False

    @classmethod
    def from_saved(cls, folder: Path, saved: Mapping[str, Any]) -> "VideoRecord":
        record = cls(folder)
        videos = [KnownVideo(**fields) for fields in saved["videos"]]
        for video in videos:
            video.clips = [KnownClip(*clip) for clip in video.clips]
            if video.id:
                record.copies[content_of(video.id)].append(video)
        record.listed = [videos[number] for number in saved["listed"]]
        record.files = {name: [videos[number] for number in numbers] for name, numbers in saved["files"].items()}
        record.row_ids = list(saved["row_ids"])
        record.timed = saved["timed"]
        record.matches = Matches(*saved["matches"])
        record.is_saved = True
        if saved["folder"] != str(record.folder):
            record.follow_move(Path(saved["folder"]), record.folder)
        return record

    @property
    def videos(self) -> list[KnownVideo]:
        return list(dict.fromkeys(chain(*self.copies.values(), *self.files.values())))

    def save(self) -> None:
        numbers = {video: number for number, video in enumerate(self.videos)}
        saved = {
            "version": VERSION,
            "folder": str(self.folder),
            "videos": list(map(vars, numbers)),
            "listed": [numbers[video] for video in self.listed],
            "files": {name: [numbers[video] for video in videos] for name, videos in self.files.items()},
            "row_ids": self.row_ids,
            "timed": self.timed,
            "matches": self.matches,
        }
        write_text(self.folder / RECORD, json.dumps(saved))

    def follow_move(self, old_folder: Path, new_folder: Path) -> None:
        """Give their new paths to the videos that have moved together with a folder."""

        def moved(path: str) -> str:
            new_path = whole_path(new_folder / os.path.relpath(path, old_folder))
            return str(new_path) if new_path.exists() else path

        for video in self.videos:
            video.path = moved(video.path)
            if video.root:
                video.root = moved(video.root)

    def recognise(self, digests: Mapping[Path, str]) -> None:
        """Make these videos `present`, each as the known video of its content, or else as a new one."""
        new = defaultdict(list)
        for video, digest in digests.items():
            if video not in self.present or content_of(self.present[video].id) != content_of(digest):
                new[content_of(digest)].append(video)
        # This is called for each new video of a large library, so the sets are made only if they are needed.
        are_known = any(self.copies[content] for content in new)
        taken = set(self.present.values() if are_known else ())
        listed = set(self.listed if are_known else ())
        for content, videos in new.items():
            pairs = _pair_up(videos, [known for known in self.copies[content] if known not in taken], listed)
            for video in videos:
                known = pairs[video] if video in pairs else self.add(content)
                known.path = str(whole_path(video))
                known.inode_and_time = _inode_and_time(video)
                self.present[video] = known

    def add(self, digest: str, path: str = "") -> KnownVideo:
        """Add a video, with an id that no other has had."""
        content = content_of(digest)
        ids = chain([content], (f"{content}.{number}" for number in count(1)))
        used = {known.id for known in self.copies[content]}
        video = KnownVideo(path, next(video_id for video_id in ids if video_id not in used))
        self.copies[content].append(video)
        return video

    def add_row_ids(self, row_ids: Sequence[str]) -> None:
        """Remember the ids of a new table, and forget the oldest."""
        latest = set(row_ids)
        earlier = [row_id for row_id in self.row_ids if row_id not in latest]
        most = max(EARLIER_ROW_IDS, 3 * len(row_ids))
        self.row_ids = [*earlier[-most:], *row_ids]

    def list_videos(self, videos: Sequence[VideoCaptions], library: Library, timed: bool) -> None:
        """Make these the `listed` videos. They must have the model's captions, without corrections."""
        self.listed = [self.present[video.video] for video in videos]
        self.timed = timed
        for video, known in zip(videos, self.listed, strict=True):
            known.root = str(library.roots[video.video])
            known.place = str(library.places[video.video])
            known.key = video.key
            known.clips = [KnownClip(*part.span, part.caption, part.speech) for part in video.parts]

    def captioned(self) -> list[VideoCaptions]:
        """The listed videos, with the model's captions and whole paths."""
        videos = []
        for known in self.listed:
            path = Path(known.path)
            parts = [
                Captioned(path, clip.start, clip.end, [Candidate(clip.caption)], speech=clip.speech)
                for clip in known.clips
            ]
            videos.append(VideoCaptions(path, parts, key=known.key, id=known.id))
        return videos

    def sources_of(self, file: Path) -> list[KnownVideo]:
        """The videos that a file of the folder was made from."""
        return self.files.get(self._name_of(file), [])

    def set_sources(self, file: Path, videos: list[KnownVideo]) -> None:
        """Record that a file of the folder was made from these videos."""
        self.files[self._name_of(file)] = videos

    def _name_of(self, file: Path) -> str:
        return whole_path(file).relative_to(self.folder).as_posix()


def content_of(digest_or_id: str) -> str:
    """The start of a digest, which the ids of identical files share."""
    return digest_or_id[:_DIGEST_LENGTH]


def _pair_up(videos: list[Path], copies: list[KnownVideo], listed: Collection[KnownVideo]) -> dict[Path, KnownVideo]:
    """Which known video each of several identical files is. Where nothing tells them apart, none is paired."""
    paths = {video: str(whole_path(video)) for video in videos}
    pairs: dict[Path, KnownVideo] = {}
    # Files that are restored from a backup may get one another's inodes, so those count only if a path has changed.
    if sorted(paths.values()) != sorted(known.path for known in copies):
        inodes = {video: _inode_and_time(video) for video in videos}
        pairs = _equal_pairs(inodes, {known: known.inode_and_time for known in copies})
    paired = set(pairs.values())
    pairs |= _equal_pairs(
        {video: path for video, path in paths.items() if video not in pairs},
        {known: known.path for known in copies if known not in paired},
    )
    decided = {*pairs, *pairs.values()}

    def likeness(pair: tuple[Path, KnownVideo]) -> tuple[bool, int, bool]:
        video, known = pair
        now = whole_path(video).parts
        before = Path(known.path).parts
        return now[-2:] == before[-2:], len(set(now) & set(before)), known in listed

    # The rest are paired by their paths, the most alike first.
    rest = product([video for video in videos if video not in decided], copies)
    for _, alike in groupby(sorted(rest, key=likeness, reverse=True), likeness):
        open_pairs = [pair for pair in alike if decided.isdisjoint(pair)]
        mentions = Counter(chain(*open_pairs))
        pairs |= {video: known for video, known in open_pairs if mentions[video] == mentions[known] == 1}
        decided |= mentions.keys()
    return pairs


def _equal_pairs(videos: Mapping[Path, str], copies: Mapping[KnownVideo, str]) -> dict[Path, KnownVideo]:
    """The pairs of a video and a known copy that have the same value, where no third has it."""
    counts = Counter([*videos.values(), *copies.values()])
    by_value = {value: known for known, value in copies.items() if value and counts[value] == 2}
    return {video: by_value[value] for video, value in videos.items() if value in by_value}


def _inode_and_time(video: Path) -> str:
    try:
        status = video.stat()
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_mtime_ns}"
