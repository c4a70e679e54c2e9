"""The videos that a user names for captioning, and the names of what is written for each."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from data.arguments import OneOrMore, listed
from data.errors import InputError
from data.ids import distinct_names
from data.video.files import find_videos, without_videos


def video_files(paths: OneOrMore) -> list[Path]:
    """The files given, and the videos in the folders given."""
    return list(video_places(paths))


def video_places(paths: OneOrMore, may_be_empty: bool = False) -> dict[Path, Path]:
    """Those videos, each with its path within the folder that was given, or else its name. No two places are equal."""
    if "" in (paths := listed(paths)):
        raise InputError("A video's path is empty. For the working directory, give a dot.")
    places: dict[Path, Path] = {}
    spellings: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder.")
        found = list(find_videos(path).values()) if path.is_dir() else [path]
        if not found and not may_be_empty:
            raise InputError(f"{path}: {without_videos(path)}.")
        for file in found:
            if spellings.setdefault(file.absolute(), file) == file:
                places.setdefault(file, file.relative_to(path if path.is_dir() else path.parent))
    if len({str(place).casefold() for place in places.values()}) == len(places):
        return places
    return within_common_folder(list(places))


def within_common_folder(files: Sequence[Path]) -> dict[Path, Path]:
    """No two places are equal. If `link/../a.mp4` is given beside `a.mp4`, the second is numbered."""
    whole = {file: Path(os.path.normpath(file.absolute())) for file in files}
    top = os.path.commonpath([path.parent for path in whole.values()])
    places, taken = {}, set[Path]()
    for file, path in whole.items():
        place, copy = path, 1
        while place in taken:
            place = path.with_stem(f"{path.stem}-{(copy := copy + 1)}")
        taken.add(place)
        places[file] = place.relative_to(top)
    return places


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


def sidecar_names(places: Mapping[Path, Path]) -> dict[Path, str]:
    """Each video's place without its extension, or with it where that name could be taken for another video's."""
    files = {str(place).casefold() for place in places.values()}
    choices = {video: (str(place.with_suffix("")), str(place)) for video, place in places.items()}
    names = distinct_names(choices, str.casefold)
    return {video: str(places[video]) if name.casefold() in files else name for video, name in names.items()}


def subtitle_names(places: Mapping[Path, Path]) -> dict[Path, str]:
    """Each video's stem. Those that share one keep their folders, which tell whose they are."""
    sidecars, files = sidecar_names(places), {video.name.casefold() for video in places}
    stems = {video: sidecars[video] if video.stem.casefold() in files else video.stem for video in places}
    return distinct_names({video: (stems[video], sidecars[video]) for video in places}, str.casefold)
