"""The videos that a user names for captioning, and the names of what is written for each."""

from collections.abc import Sequence
from pathlib import Path

from data.arguments import OneOrMore, listed
from data.errors import InputError
from data.video.files import find_videos


def video_files(paths: OneOrMore) -> list[Path]:
    """The files given, and the videos in the folders given."""
    if "" in (paths := listed(paths)):
        raise InputError("A video's path is empty. For the working directory, give a dot.")
    files: list[Path] = []
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder.")
        found = list(find_videos(path).values()) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: holds no videos.")
        files += found
    return list(dict.fromkeys(files))


def output_names(files: Sequence[Path]) -> dict[Path, str]:
    """Each video's stem, numbered where several share one."""
    names: dict[Path, str] = {}
    taken: set[str] = set()
    for path in files:
        name, copy = path.stem, 1
        while name.casefold() in taken:
            name = f"{path.stem}-{(copy := copy + 1)}"
        taken.add(name.casefold())
        names[path] = name
    return names
