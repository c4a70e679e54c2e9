"""The videos in a folder, by id."""

import os
from collections import Counter
from pathlib import Path

from data.errors import InputError
from data.ids import VIDEO_SUFFIXES


def find_videos(folder: Path) -> dict[str, Path]:
    """Every video under `folder`, in order of path, leaving out hidden files and folders.

    A video's id is its name without the extension. Files that share one are told apart by their whole relative path.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder. Give the folder that holds the videos.")
    paths = sorted(_walk(folder))
    stems = Counter(path.stem for path in paths)
    return {path.stem if stems[path.stem] == 1 else path.relative_to(folder).as_posix(): path for path in paths}


def _walk(folder: Path) -> list[Path]:
    paths: list[Path] = []
    visited = set()
    for parent, subfolders, names in os.walk(folder, onerror=_refuse_unreadable, followlinks=True):
        visited.add(real := os.path.realpath(parent))
        # Linked folders are followed, once each: big datasets are often put together from links.
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if not name.startswith(".") and os.path.realpath(Path(real, name)) not in visited
        ]
        files = (Path(parent, name) for name in names if not name.startswith("."))
        paths += (path for path in files if path.suffix.lower() in VIDEO_SUFFIXES)
    return paths


def _refuse_unreadable(error: OSError) -> None:
    if Path(error.filename).name != "lost+found":
        raise InputError(f"{error.filename}: cannot list this folder ({error.strerror}). Make it readable or move it.")
