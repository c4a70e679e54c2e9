"""The one hidden record of a folder's videos: which is which, where each was, and what was written of it."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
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
_DIGEST_LENGTH = 16


class Matches(NamedTuple):
    weights: str
    """The digest of SigLIP's."""
    values: Mapping[str, float]
    """By `match_key`."""


NO_MATCHES = Matches("", {})


@dataclass(eq=False)
class KnownVideo:
    path: str
    id: str = ""
    """The start of its digest, and then a number if identical files came before it. Empty if it was not hashed."""
    root: str = ""
    """The folder that was named, or else the video's own."""
    place: str = ""
    """Its path within that folder."""
    key: str = ""
    """That of its reading."""
    clips: list[Any] = field(default_factory=list)
    """The start, the end, the model's caption and the speech of each."""


class VideoRecord:
    def __init__(self, folder: Path) -> None:
        self.folder = whole_path(folder)
        self.copies: dict[str, list[KnownVideo]] = defaultdict(list)
        """By content, all that the folder ever had, so that a video which returns gets its id back."""
        self.present: dict[Path, KnownVideo] = {}
        """Those that this run has recognised."""
        self.listed: list[KnownVideo] = []
        """Those of the latest tables and page."""
        self.files: dict[str, list[KnownVideo]] = {}
        """Those that each file of the folder was made from."""
        self.row_ids: dict[str, list[str]] = {}
        """By a video's name, the ids that its rows have had, the latest last and all at revision 0."""
        self.timed = False
        self.matches = NO_MATCHES
        self.is_saved = False

    @classmethod
    def from_saved(cls, folder: Path, saved: Mapping[str, Any]) -> "VideoRecord":
        record = cls(folder)
        videos = [KnownVideo(**fields) for fields in saved["videos"]]
        for video in videos:
            if saved["folder"] != str(record.folder):
                video.path = _moved(video.path, saved["folder"], record.folder)
                video.root = video.root and _moved(video.root, saved["folder"], record.folder)
            if video.id:
                record.copies[content_of(video.id)].append(video)
        record.listed = [videos[number] for number in saved["listed"]]
        record.files = {name: [videos[number] for number in numbers] for name, numbers in saved["files"].items()}
        record.row_ids = saved["row_ids"]
        record.timed = saved["timed"]
        record.matches = Matches(*saved["matches"])
        record.is_saved = True
        return record

    def save(self) -> None:
        videos = dict.fromkeys(chain(*self.copies.values(), *self.files.values()))
        numbers = {video: number for number, video in enumerate(videos)}
        saved = {
            "version": VERSION,
            "folder": str(self.folder),
            "videos": list(map(vars, videos)),
            "listed": [numbers[video] for video in self.listed],
            "files": {name: [numbers[video] for video in its] for name, its in self.files.items()},
            "row_ids": self.row_ids,
            "timed": self.timed,
            "matches": self.matches,
        }
        write_text(self.folder / RECORD, json.dumps(saved))

    def recognise(self, digests: Mapping[Path, str]) -> None:
        """Make these videos `present`, each as the known video of its content, or else as a new one."""
        new = defaultdict(list)
        for video, digest in digests.items():
            if video not in self.present or content_of(self.present[video].id) != content_of(digest):
                new[content_of(digest)].append(video)
        are_known = any(self.copies[content] for content in new)
        taken = set(self.present.values() if are_known else ())
        listed = set(self.listed if are_known else ())
        for content, videos in new.items():
            pairs = _pair_up(videos, [known for known in self.copies[content] if known not in taken], listed)
            for video in videos:
                self.present[video] = pairs.get(video) or self.add(content)
                self.present[video].path = str(whole_path(video))

    def add(self, digest: str, path: str = "") -> KnownVideo:
        """A video with an id that no other has had."""
        content = content_of(digest)
        ids = chain([content], (f"{content}.{number}" for number in count(1)))
        used = {known.id for known in self.copies[content]}
        video = KnownVideo(path, next(one for one in ids if one not in used))
        self.copies[content].append(video)
        return video

    def add_row_id(self, name: str, row_id: str) -> None:
        ids = self.row_ids.setdefault(name, [])
        if row_id in ids:
            ids.remove(row_id)
        ids.append(row_id)

    def list_videos(self, videos: Sequence[VideoCaptions], library: Library, timed: bool) -> None:
        """`videos` have the model's captions."""
        self.listed = [self.present[video.video] for video in videos]
        self.timed = timed
        for video, known in zip(videos, self.listed, strict=True):
            known.root = str(library.roots[video.video])
            known.place = str(library.places[video.video])
            known.key = video.key
            known.clips = [[*part.span, part.caption, part.speech] for part in video.parts]

    def captioned(self) -> list[VideoCaptions]:
        """The listed videos, with the model's captions and whole paths."""
        videos = []
        for known in self.listed:
            path = Path(known.path)
            parts = [
                Captioned(path, start, end, [Candidate(text)], speech=said) for start, end, text, said in known.clips
            ]
            videos.append(VideoCaptions(path, parts, key=known.key, id=known.id))
        return videos

    def set_sources(self, file: Path, videos: list[KnownVideo]) -> None:
        """Record that a file of the folder was made from these videos."""
        self.files[self.name_of(file)] = videos

    def name_of(self, file: Path) -> str:
        """The key of a file of the folder in `files`."""
        return whole_path(file).relative_to(self.folder).as_posix()


def content_of(digest_or_id: str) -> str:
    return digest_or_id[:_DIGEST_LENGTH]


def _pair_up(videos: list[Path], copies: list[KnownVideo], listed: set[KnownVideo]) -> dict[Path, KnownVideo]:
    """Identical files are told apart by their paths, the most alike first. Where that is a tie, none is paired."""
    by_path = {known.path: known for known in copies}
    pairs = {video: by_path.pop(path) for video in videos if (path := str(whole_path(video))) in by_path}
    decided = {*pairs, *pairs.values()}

    def likeness(pair: tuple[Path, KnownVideo]) -> tuple[bool, int, bool]:
        video, known = pair
        now, before = whole_path(video).parts, Path(known.path).parts
        return now[-2:] == before[-2:], len(set(now) & set(before)), known in listed

    others = product([video for video in videos if video not in pairs], by_path.values())
    for _, alike in groupby(sorted(others, key=likeness, reverse=True), likeness):
        open_pairs = [pair for pair in alike if decided.isdisjoint(pair)]
        mentions = Counter(chain(*open_pairs))
        pairs |= {video: known for video, known in open_pairs if mentions[video] == mentions[known] == 1}
        decided |= mentions.keys()
    return pairs


def _moved(path: str, old_folder: str, new_folder: Path) -> str:
    """Where a path leads now, if it has moved together with the folder."""
    moved = whole_path(new_folder / os.path.relpath(path, old_folder))
    return str(moved) if moved.exists() else path
