"""prompts.txt with videos.txt, as trainers of video generators take them: each line describes the other's video."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from reelcap.data.captions.caption_file import read_text
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents
from reelcap.data.captions.values import split_in_path
from reelcap.data.errors import InputError
from reelcap.data.ids import without_extension
from reelcap.data.settings import DataSettings

_CAPTIONS, _VIDEOS = "prompts?|captions?", "videos?"


def find_pairs(given: Sequence[Path], stands_alone: Callable[[Path], bool]) -> dict[Path, Path]:
    """By its file of captions, each list of videos. Either may be found beside the other, and both in a folder.

    A file that is not named for prompts is paired only if it is not a caption file that `stands_alone`.
    """
    lists = [path for path in given if path.suffix.lower() == ".txt" and path.is_file()]
    inside = [path for folder in given if folder.is_dir() for path in _beside(folder, "videos?\\.txt")]
    inside = [path for path in inside if not _has_sidecars(path)]
    likely = [(path, videos) for path in lists for videos in _renamed(path, _CAPTIONS, _VIDEOS)]
    likely += [(captions, path) for path in [*lists, *inside] for captions in _renamed(path, _VIDEOS, _CAPTIONS)]
    if len(lists) == 2:  # of any names, unless one says that it lists a split
        likely += [(captions, videos) for captions, videos in (lists, lists[::-1]) if not split_in_path(videos)]
    return {captions: videos for captions, videos in likely if _belong(captions, videos, stands_alone)}


def read_pair(captions: Path, videos: Path, settings: DataSettings) -> Contents:
    """Empty lines count only if the two files then have as many lines."""
    texts, names = (list(enumerate(read_text(path).rstrip().split("\n"), start=1)) for path in (captions, videos))
    if len(texts) != len(names) or any(
        text.strip() and not name.strip() for (_, text), (_, name) in zip(texts, names, strict=True)
    ):
        texts, names = ([line for line in lines if line[1].strip()] for lines in (texts, names))
    if len(texts) != len(names):
        raise InputError(
            f"{captions} has {len(texts):,} lines and {videos} has {len(names):,}, so they cannot be paired. "
            "Give each video one line in both."
        )
    reader = Reader(captions, DataSettings(spans=settings.spans))
    rows = ((at, (name, text)) for (at, text), (_, name) in zip(texts, names, strict=True) if name.strip())
    reader.rows(("video", "caption"), rows, lambda at: f"{captions}, line {at}")
    return reader.contents(f"a caption for each line of {videos.name}")


def _renamed(path: Path, ours: str, theirs: str) -> list[Path]:
    """The files beside it that have the word `theirs` for `ours` in their names."""
    parts = re.split(rf"(?i)(?<![a-z])(?:{ours})(?![a-z])", path.name, maxsplit=1)
    return _beside(path.parent, f"(?:{theirs})".join(map(re.escape, parts))) if len(parts) > 1 else []


def _beside(folder: Path, name: str) -> list[Path]:
    return sorted(path for path in folder.glob("*.[tT][xX][tT]") if re.fullmatch(name, path.name, re.IGNORECASE))


def _lines(path: Path) -> list[str]:
    return [line for line in map(str.strip, read_text(path).split("\n")) if line]


def _has_sidecars(videos: Path) -> bool:
    return any(os.path.lexists(f"{videos.parent / without_extension(name)}.txt") for name in _lines(videos)[:100])


def _belong(captions: Path, videos: Path, stands_alone: Callable[[Path], bool]) -> bool:
    """Whether one lists only videos, and the other's lines do not begin with the names of any but their own."""
    names, are_prompts = _lines(videos), "prompt" in captions.name.lower()
    if not names or not all(name != without_extension(name) or (are_prompts and " " not in name) for name in names):
        return False
    stems, lines = [_stem(name) for name in names], _lines(captions)
    begins = [_stem(re.split(r"[\s,;|]", line, maxsplit=1)[0]) for line in lines]
    if 2 * len(set(begins) & set(stems)) > min(len(set(stems)), len(lines)):  # such as "cat sleeping" for cat.mp4
        return are_prompts and begins == stems and not stands_alone(captions)
    return are_prompts or not stands_alone(captions)


def _stem(name: str) -> str:
    return without_extension(name).rpartition("/")[2]
