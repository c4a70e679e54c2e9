"""The videos in a folder, by id."""

import os
import time
from collections import Counter, deque
from collections.abc import Sequence
from pathlib import Path

from data.errors import InputError
from data.ids import VIDEO_SUFFIXES, distinct_names, some

_PICTURES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"}


def find_videos(folder: Path) -> dict[str, Path]:
    """Every video under `folder`, in order of path, leaving out hidden files and folders.

    A video's id is its name without the extension. Where that is another's id too, it is its whole relative path.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder. Give the folder that holds the videos.")
    paths = sorted(
        (path for path in files_under(folder) if path.suffix.lower() in VIDEO_SUFFIXES), key=lambda path: path.parts
    )
    top = len(folder.parts)
    ids = distinct_names({path: (path.stem, "/".join(path.parts[top:])) for path in paths})
    return {video: path for path, video in ids.items()}


def files_under(folder: Path) -> list[Path]:
    """Linked folders are followed, since big datasets are often put together from links.

    They come last, so that a folder is entered only once, and by its own name if it has one here.
    """
    paths: list[Path] = []
    visited: set[str] = set()
    tops = deque([str(folder)])
    while tops:
        for parent, subfolders, names in os.walk(tops.popleft(), onerror=_refuse_unreadable):
            if (real := os.path.realpath(parent)) in visited:
                subfolders.clear()
                continue
            visited.add(real)
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            tops += (str(link) for name in subfolders if (link := Path(parent, name)).is_symlink())
            paths += (Path(parent, name) for name in names if not name.startswith("."))
    return paths


def without_videos(folder: Path) -> str:
    """What to say of a folder in which `find_videos` finds none."""
    suffixes = Counter(path.suffix.lower() for path in files_under(folder) if path.suffix)
    if suffixes.keys() & _PICTURES:
        return (
            "holds pictures and no videos. Folders of pictures cannot be read; make a video of each, as with "
            "ffmpeg -framerate 25 -pattern_type glob -i 'clip/*.jpg' clip.mp4"
        )
    others = f", only files that end in {some(suffix for suffix, _ in suffixes.most_common())}" if suffixes else ""
    return f"holds no videos{others}"


def _refuse_unreadable(error: OSError) -> None:
    if Path(error.filename).name != "lost+found":
        raise InputError(f"{error.filename}: cannot list this folder ({error.strerror}). Make it readable or move it.")


def settled(paths: Sequence[Path], seconds: float) -> tuple[list[Path], list[str]]:
    """The files that have not changed for so long, and a note on the others."""

    def changed_lately(path: Path) -> bool:
        try:  # by the change time, which copying tools cannot set back as they do the modification time
            return seconds > 0 and time.time() - path.stat().st_ctime < seconds
        except OSError:
            return False  # reading it will say why

    whole = [path for path in paths if not changed_lately(path)]
    note = f"Left for next time, since they may still be being copied: {len(paths) - len(whole)} videos."
    return whole, [note] if len(whole) < len(paths) else []
