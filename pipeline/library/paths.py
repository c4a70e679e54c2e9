"""The videos that a user names for captioning, and the names of what is written for each."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reelcap.data.addresses import is_address
from reelcap.data.errors import InputError
from reelcap.data.ids import distinct_names
from reelcap.data.paths import OneOrMore, listed, local, whole_path
from reelcap.data.video.files import find_videos, list_folder, without_videos
from reelcap.pipeline.library.formats import HISTORY, MARK, PICTURES, SHARED_FILES
from reelcap.pipeline.model_folder.card import CARD, WEIGHTS
from reelcap.pipeline.model_folder.remote_run import local_run
from reelcap.pipeline.model_folder.settings import is_untrained
from reelcap.pipeline.storage.output_folder import RUN_MARKER

_SIGNS_OF_A_RUN = (RUN_MARKER, CARD, WEIGHTS, f"model/{CARD}", f"model/{WEIGHTS}")
_NEVER_VIDEOS = {".toml", ".json", ".html", ".safetensors", ".pt", ".zip", ".tar", ".gz", ".tgz"}


@dataclass(frozen=True)
class Library:
    """The videos that were named, and those in the folders that were named."""

    places: dict[Path, Path]
    """Each video's path within the folder that was given, or else its name. No two places are equal."""
    roots: dict[Path, Path]
    """For each video, the folder that was given or else its own, as an absolute path."""
    notes: list[str] = field(default_factory=list)
    """Notes on what is passed over in the folders."""

    @property
    def videos(self) -> list[Path]:
        return list(self.places)

    def places_for(self, out: Path) -> dict[Path, Path]:
        """Where subtitles and pictures go: beside the videos if those are all in `out`, else in like subfolders."""
        if not self.roots:
            return {}
        return places_within(self.videos, out, Path(os.path.commonpath(list(self.roots.values()))))


def find_library(paths: OneOrMore, may_be_empty: bool = False) -> Library:
    """The videos that these files and folders name, each once."""
    paths = listed(paths)
    if "" in paths:
        raise InputError("A video's path is empty. For the working directory, give a dot.")
    places: dict[Path, Path] = {}
    roots: dict[Path, Path] = {}
    seen = set()
    notes = []
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder.")
        if path.is_dir():
            listing = list_folder(path)
            videos = list(listing.videos.values())
            root = path
            notes += listing.notes(_is_written_by_reelcap)
        else:
            videos = [path]
            root = path.parent
        if not videos and not may_be_empty:
            raise InputError(f"{path}: {without_videos(path)}.")
        whole_root = whole_path(root)
        for video in videos:
            absolute = video.absolute()
            if absolute not in seen:
                seen.add(absolute)
                places[video] = video.relative_to(root)
                roots[video] = whole_root
    are_distinct = len({str(place).casefold() for place in places.values()}) == len(places)
    return Library(places if are_distinct else places_within(list(places)), roots, notes)


def _is_written_by_reelcap(path: Path) -> bool:
    return MARK in path.name or path.name in (HISTORY, *SHARED_FILES.values()) or PICTURES in path.parts


def places_within(files: Sequence[Path], *folders: Path) -> dict[Path, Path]:
    """The files' paths within the first of `folders` that holds them all, or else within the deepest folder that does.

    No two places are equal. If `link/../a.mp4` is given beside `a.mp4`, the second is numbered.
    """
    whole = {file: whole_path(file) for file in files}
    common = Path(os.path.commonpath([path.parent for path in whole.values()]))
    top = next(folder for folder in (*map(whole_path, folders), common) if common.is_relative_to(folder))
    places = {}
    taken = set()
    for file, path in whole.items():
        place = path
        number = 1
        while place in taken:
            number += 1
            place = path.with_stem(f"{path.stem}-{number}")
        taken.add(place)
        places[file] = place.relative_to(top)
    return places


def sidecar_names(places: Mapping[Path, Path]) -> dict[Path, str]:
    """Each video's place without its extension, or with it where that name could be taken for another video's."""
    files = {str(place).casefold() for place in places.values()}
    choices = {video: (str(place.with_suffix("")), str(place)) for video, place in places.items()}
    names = distinct_names(choices, str.casefold)
    return {video: str(places[video]) if name.casefold() in files else name for video, name in names.items()}


def run_and_videos(paths: Sequence[str], cache: Path | None = None) -> tuple[Path | None, Sequence[str]]:
    """The run's folder, if there is one, and the videos among the arguments of `caption`.

    The first is a run if it might have been meant as one, so that a mistake never picks another model.
    Only a run may be at an address.
    """
    rest = local(paths[1:])
    if rest and is_address(paths[0]):
        return Path(local_run(paths[0], cache)), rest
    first = Path(local(paths[0]))
    if rest and is_untrained(paths[0]):
        return None, rest
    if not (paths[0] and first.exists()):
        raise InputError(f"{paths[0]!r}: no such file or folder. Give a finished run's folder, or videos.")
    if not rest and _holds_a_run(first):
        raise InputError(f"{first}: a run's folder. Give the videos to caption after it.")
    return (first, rest) if rest and _may_be_a_run(first) else (None, paths)


def _may_be_a_run(path: Path) -> bool:
    """Whether a path is a run, a folder of runs, or anything else that cannot be meant as videos."""
    if path.is_dir():
        return _holds_a_run(path) or _holds_a_run(path, "*/") or not find_videos(path)
    return path.suffix.lower() in _NEVER_VIDEOS


def _holds_a_run(folder: Path, within: str = "") -> bool:
    """Whether a folder has any file of a run. `within` is a pattern of subfolders to look into instead."""
    return any(any(folder.glob(f"{within}{sign}")) for sign in _SIGNS_OF_A_RUN)
