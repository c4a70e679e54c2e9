"""The videos in a folder, by id, and what else is there."""

import os
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reelcap.data.addresses import RemoteFile
from reelcap.data.errors import InputError
from reelcap.data.ids import VIDEO_SUFFIXES, counted_note, distinct_names, some

_PICTURES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"}
_ARCHIVES = {".tar", ".tgz", ".gz", ".zip"}
_SYSTEM_FOLDERS = {
    *("@eadir", "#recycle", "#snapshot", "@tmp", "@sharebin", "@sharesnap"),  # Synology
    *("@recycle", "@recently-snapshot", "@__thumb", "@transcode", "~snapshot"),  # QNAP and NetApp
    *("$recycle.bin", "recycler", "system volume information"),  # Windows
    *("__macosx", "network trash folder", "temporary items", "lost+found"),
}
"""Thumbnails, previews, snapshots and deleted files, in lower case."""


@dataclass(frozen=True)
class Listing:
    """What is under a folder, but for hidden files and folders."""

    folder: Path
    files: list[Path]
    system_folders: list[Path]
    """The folders that a NAS or a desktop keeps for itself, which are not entered."""
    remote: dict[Path, RemoteFile] = field(default_factory=dict)
    """For a folder at an address: the file that each path stands for. Those paths cannot be read."""
    odd_names: Sequence[str] = ()
    """For a folder at an address: the keys that cannot be paths."""

    @property
    def videos(self) -> dict[str, Path]:
        """The videos by id, in order of path.

        A video's id is its name without the extension. Where that is another's id too, it is its whole relative path.
        """
        paths = sorted(filter(_is_video, self.files), key=lambda path: path.parts)
        top = len(self.folder.parts)
        ids = distinct_names({path: (path.stem, "/".join(path.parts[top:])) for path in paths})
        return {video: path for path, video in ids.items()}

    def notes(self, is_expected: Callable[[Path], bool] = lambda path: False) -> list[str]:
        """Notes on the files and folders that are passed over, except for files that the caller says are expected."""
        notes = []
        others = (path for path in self.files if not (_is_video(path) or is_expected(path)))
        if counts := Counter(path.suffix.lower() or "without an extension" for path in others):
            commonest_first = sorted(counts, key=lambda suffix: (-counts[suffix], suffix))
            kinds = some((f"{counts[suffix]:,} {suffix}" for suffix in commonest_first), 12)
            notes.append(f"{self.folder}: files that are not videos, passed over ({counts.total():,}): {kinds}.")
        if self.system_folders:
            names = some(sorted({path.name for path in self.system_folders}), 12)
            notes.append(f"{self.folder}: folders that a NAS or desktop keeps for itself, passed over: {names}.")
        notes += counted_note(f"{self.folder}: keys that cannot be paths, passed over", self.odd_names)
        return notes


def find_videos(folder: Path) -> dict[str, Path]:
    return list_folder(folder).videos


def list_folder(folder: Path) -> Listing:
    """List all that is under a folder. Linked folders are followed, since big datasets are often made of links.

    Links come last, so that a folder is entered only once, and by its own name if it has one here.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder. Give the folder that holds the videos.")
    files: list[Path] = []
    system_folders: list[Path] = []
    visited = set()
    to_walk = deque([str(folder)])
    while to_walk:
        for parent, subfolders, names in os.walk(to_walk.popleft(), onerror=_refuse_unreadable):
            real_path = os.path.realpath(parent)
            if real_path in visited:
                subfolders.clear()
                continue
            visited.add(real_path)
            system = {name for name in subfolders if name.lower() in _SYSTEM_FOLDERS}
            system_folders += (Path(parent, name) for name in system)
            subfolders[:] = sorted(name for name in subfolders if not (name.startswith(".") or name in system))
            to_walk += (str(Path(parent, name)) for name in subfolders if Path(parent, name).is_symlink())
            files += (Path(parent, name) for name in names if not name.startswith("."))
    return Listing(folder, files, system_folders)


def remote_listing(folder: Path, files: Mapping[str, RemoteFile], odd_names: Sequence[str]) -> Listing:
    """The listing that `list_folder` would give if these remote files were under `folder` by these names."""
    remote = {}
    system_folders = set()
    for name, file in files.items():
        parts = name.split("/")
        if system := next((part for part in parts[:-1] if part.lower() in _SYSTEM_FOLDERS), None):
            system_folders.add(folder.joinpath(*parts[: parts.index(system) + 1]))
        elif not any(part.startswith(".") for part in parts):
            remote[folder / name] = file
    return Listing(folder, list(remote), sorted(system_folders), remote, odd_names)


def without_videos(folder: Path | Listing) -> str:
    """What to say of a folder, or of a listing, that has no videos."""
    listing = list_folder(folder) if isinstance(folder, Path) else folder
    suffixes = Counter(path.suffix.lower() for path in listing.files if path.suffix)
    if suffixes.keys() & _PICTURES:
        return (
            "holds pictures and no videos. Folders of pictures cannot be read; make a video of each, as with "
            "ffmpeg -framerate 25 -pattern_type glob -i 'clip/*.jpg' clip.mp4"
        )
    text = "holds no videos"
    if suffixes:
        text += f", only files that end in {some(suffix for suffix, _ in suffixes.most_common())}"
    if suffixes.keys() & _ARCHIVES:
        text += ". Unpack its archives first"
    return text


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _refuse_unreadable(error: OSError) -> None:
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
