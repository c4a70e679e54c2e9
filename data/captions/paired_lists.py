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

_CAPTIONS = "prompts?|captions?"
_VIDEOS = "videos?"


def find_pairs(paths: Sequence[Path], stands_alone: Callable[[Path], bool]) -> dict[Path, Path]:
    """The pairs among `paths`, as a list of videos for each file of captions.

    Either file may be found beside the other, and both in a folder. A file that is not named for prompts is paired
    only if it is not a caption file that `stands_alone`.
    """
    text_files = [path for path in paths if path.suffix.lower() == ".txt" and path.is_file()]
    in_folders = [path for folder in paths if folder.is_dir() for path in _text_files(folder, r"videos?\.txt")]
    in_folders = [path for path in in_folders if not _has_sidecars(path)]
    likely = [(path, videos) for path in text_files for videos in _namesakes(path, _CAPTIONS, _VIDEOS)]
    for path in [*text_files, *in_folders]:
        likely += [(captions, path) for captions in _namesakes(path, _VIDEOS, _CAPTIONS)]
    if len(text_files) == 2:  # these may have any names, unless one says that it lists a split
        either_way = (text_files, text_files[::-1])
        likely += [(captions, videos) for captions, videos in either_way if not split_in_path(videos)]
    return {captions: videos for captions, videos in likely if _are_a_pair(captions, videos, stands_alone)}


def read_pair(captions: Path, videos: Path, settings: DataSettings) -> Contents:
    """Take each line of `captions` for the caption of the video on that line of `videos`.

    Empty lines count only if the two files then have as many lines, and every caption has a video.
    """
    texts = list(enumerate(read_text(captions).rstrip().split("\n"), start=1))
    names = read_text(videos).rstrip().split("\n")
    caption_lacks_video = any(text.strip() and not name.strip() for (_, text), name in zip(texts, names, strict=False))
    if len(texts) != len(names) or caption_lacks_video:
        texts = [(number, text) for number, text in texts if text.strip()]
        names = [name for name in names if name.strip()]
    if len(texts) != len(names):
        raise InputError(
            f"{captions} has {len(texts):,} lines and {videos} has {len(names):,}, so they cannot be paired. "
            "Give each video one line in both."
        )
    reader = Reader(captions, DataSettings(spans=settings.spans))
    rows = ((number, (name, text)) for (number, text), name in zip(texts, names, strict=True) if name.strip())
    reader.rows(("video", "caption"), rows, lambda number: f"{captions}, line {number}")
    return reader.contents(f"a caption for each line of {videos.name}")


def _namesakes(path: Path, word: str, other_word: str) -> list[Path]:
    """The files beside `path` that have its name, with `other_word` for `word`. Both words are patterns."""
    parts = re.split(rf"(?i)(?<![a-z])(?:{word})(?![a-z])", path.name, maxsplit=1)
    if len(parts) == 1:
        return []
    before, after = map(re.escape, parts)
    return _text_files(path.parent, f"{before}(?:{other_word}){after}")


def _text_files(folder: Path, pattern: str) -> list[Path]:
    """The folder's .txt files whose names match `pattern`, in either case."""
    return sorted(path for path in folder.glob("*.[tT][xX][tT]") if re.fullmatch(pattern, path.name, re.IGNORECASE))


def _lines(path: Path) -> list[str]:
    return [line for line in map(str.strip, read_text(path).split("\n")) if line]


def _has_sidecars(videos: Path) -> bool:
    """Whether any of the first videos in this list has a NAME.txt of its own."""
    return any(os.path.lexists(f"{videos.parent / without_extension(name)}.txt") for name in _lines(videos)[:100])


def _are_a_pair(captions: Path, videos: Path, stands_alone: Callable[[Path], bool]) -> bool:
    """Whether `videos` lists only videos, and no line of `captions` seems to name another video than its own."""
    are_prompts = "prompt" in captions.name.lower()

    def is_video(name: str) -> bool:
        return name != without_extension(name) or (are_prompts and " " not in name)

    names = _lines(videos)
    if not names or not all(map(is_video, names)):
        return False
    stems = [_stem(name) for name in names]
    first_words = [_stem(re.split(r"[\s,;|]", line, maxsplit=1)[0]) for line in _lines(captions)]
    lines_begin_with_names = 2 * len(set(first_words) & set(stems)) > min(len(set(stems)), len(first_words))
    if lines_begin_with_names:  # a prompt may do so too, as "cat sleeping" does for cat.mp4
        return are_prompts and first_words == stems and not stands_alone(captions)
    return are_prompts or not stands_alone(captions)


def _stem(name: str) -> str:
    return without_extension(name).rpartition("/")[2]
