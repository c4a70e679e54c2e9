"""prompts.txt with videos.txt, as trainers of video generators take them: each line describes the other's video."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from data.captions.reader import Reader
from data.captions.records import Contents
from data.captions.source import read_text
from data.captions.values import split_in_path
from data.errors import InputError
from data.ids import without_extension
from data.settings import DataSettings

_CAPTIONS, _VIDEOS = ("prompts", "prompt", "captions", "caption"), ("videos", "video")


def find_pairs(given: Sequence[Path]) -> dict[Path, Path]:
    """By its file of captions, each list of videos. Either may be found beside the other, and both in a folder."""
    lists = [path for path in given if path.suffix.lower() == ".txt" and path.is_file()]
    inside = [folder / f"{name}.txt" for folder in given if folder.is_dir() for name in _VIDEOS]
    likely = [(path, videos) for path in lists for videos in _renamed(path, _CAPTIONS, _VIDEOS)]
    likely += [(captions, path) for path in [*lists, *inside] for captions in _renamed(path, _VIDEOS, _CAPTIONS)]
    if len(lists) == 2:  # of any names, unless one says that it lists a split
        likely += [(captions, videos) for captions, videos in (lists, lists[::-1]) if not split_in_path(videos)]
    return {captions: videos for captions, videos in likely if videos.is_file() and _belong(captions, videos)}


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


def _renamed(path: Path, ours: Sequence[str], theirs: Sequence[str]) -> Iterator[Path]:
    """The files beside it that have one of `theirs` for one of `ours` in their names."""
    before, *rest = re.split(rf"(?i)(?<![a-z])(?:{'|'.join(ours)})(?![a-z])", path.name, maxsplit=1)
    names = (f"{before}{spelling}{after}" for after in rest for word in theirs for spelling in (word, word.title()))
    return (other for name in names if (other := path.with_name(name)).is_file())


def _belong(captions: Path, videos: Path) -> bool:
    """Whether one lists only videos' files, and the other has no video's name before its first caption."""
    names = [line.strip() for line in read_text(videos).split("\n") if line.strip()]
    if not names or any(name == without_extension(name) for name in names):
        return False
    first = read_text(captions).lstrip().partition("\n")[0].strip()
    stems = {Path(without_extension(name)).name for name in names}
    named = (Path(without_extension(one)).name in stems for one in (first, re.split(r"[\s,;|]", first)[0]))
    has_ids = "\t" in first or (any(named) and re.match(r"[^\s,;|]*[\d._/,;|]", first))
    return not (has_ids or first != without_extension(first) or re.fullmatch(r"\w+([,;|]\w+)+|[\[{].*", first))
