"""All that several caption files say, gathered by clip."""

import gc
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from reelcap.data.captions.records import Contents, Mention
from reelcap.data.captions.registry import read_caption_file, read_caption_files
from reelcap.data.captions.values import split_in_path
from reelcap.data.datasets.entries import Entry
from reelcap.data.datasets.lists import Key, merge_lists, without_lists_sentences
from reelcap.data.errors import InputError
from reelcap.data.ids import VIDEO_SUFFIXES, counted_note, distinct_names, without_extension
from reelcap.data.settings import DataSettings
from reelcap.data.spans import is_all_of, with_span


@dataclass(frozen=True)
class Annotations:
    entries: dict[str, Entry]  # by the clip's id. Captions may be empty strings, and a test clip may have none.
    forms: dict[Path, str]
    notes: list[str]


def read_annotations(paths: Sequence[Path], settings: DataSettings | None = None) -> Annotations:
    settings = settings or DataSettings()
    with _without_collecting():
        files = read_caption_files(list({os.path.realpath(path): path for path in paths}.values()), settings)
        files |= _companions(files)
        files, notes = without_lists_sentences(files)
        _tell_apart(files)
        names = _ids({name for contents in files.values() for row in contents.rows for name in (row.video, row.source)})
        entries = _gather(files, names)
    if not entries:
        held = "; ".join(f"{path} ({contents.form})" for path, contents in files.items()) or "no file"
        raise InputError(f'No captions in {held}. Give a caption file; in a table, name their column "caption".')

    renames = [pair for contents in files.values() for pair in contents.renames]
    _add_aliases(entries.values(), renames)
    notes = [*dict.fromkeys(note for contents in files.values() for note in contents.notes), *notes]
    uncaptioned, list_notes = merge_lists(entries, files, names)
    _add_aliases(uncaptioned.values(), renames)
    entries |= uncaptioned
    notes += list_notes + _name_categories(
        entries, {k: v for one in files.values() for k, v in one.category_names.items()}
    )
    clips, span_notes = _by_id(entries.values())
    return Annotations(clips, {path: contents.form for path, contents in files.items()}, notes + span_notes)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Python's collector would go through a large file's millions of objects again and again, and find nothing."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _companions(files: Mapping[Path, Contents]) -> dict[Path, Contents]:
    """MSVD's mapping and MSR-VTT's category names, from beside a file that needs them, unless they were given."""
    wanted = []
    renamed, named = any(one.renames for one in files.values()), any(one.category_names for one in files.values())
    for path, contents in files.items():
        for row in contents.rows[:1]:
            if not renamed and re.fullmatch(r"vid\d+|.{11}_\d+_\d+", row.video):
                wanted.append(path.parent / "youtube_mapping.txt")
            if not named and row.category and row.category.isdigit():
                wanted.append(path.parent / "category.txt")
    return {path: read_caption_file(path, DataSettings()) for path in dict.fromkeys(wanted) if path.is_file()}


def _tell_apart(files: Mapping[Path, Contents]) -> None:
    """A name that files in several folders each use for a video beside them gets its folder, as in train/0001.mp4."""
    folders = {path: Path(os.path.realpath(path if path.is_dir() else path.parent)) for path in files}
    if len(set(folders.values())) < 2:
        return
    users: dict[str, set[Path]] = defaultdict(set)
    for path, contents in files.items():
        for row in contents.rows:
            users[row.video].add(folders[path])
    endings = ["", *VIDEO_SUFFIXES]
    shared = {
        name: os.path.commonpath(places)
        for name, places in users.items()
        if len(places) > 1 and all(any(os.path.lexists(f"{place}/{name}{one}") for one in endings) for place in places)
    }
    for path, contents in files.items():
        for row in contents.rows:
            if row.video in shared and not Path(row.video).is_absolute() and ".." not in Path(row.video).parts:
                row.video = (folders[path].relative_to(shared[row.video]) / row.video).as_posix()


def _gather(files: Mapping[Path, Contents], names: Mapping[str, str]) -> dict[Key, Entry]:
    entries: dict[Key, Entry] = {}
    for path, contents in files.items():
        file_split, folder = split_in_path(path), path if path.is_dir() else path.parent
        for row in _captioned(contents.rows):
            if not (entry := entries.get(key := (names[row.video], row.span))):
                entry = entries[key] = Entry(*key, folder=folder, source=row.source, source_id=names[row.source])
            entry.take(row)
            entry.file_splits.add(file_split)
    return entries


def _captioned(rows: Iterable[Mention]) -> Iterator[Mention]:
    return (row for row in rows if row.captions)


def _ids(names: set[str]) -> dict[str, str]:
    """`a.mp4` and `a` are the video `a`, unless there is an `a.avi` too."""
    files = {name: (stem, name) for name in names if (stem := without_extension(name)) != name}
    return {name: name for name in names} | distinct_names(files)


def _add_aliases(entries: Iterable[Entry], renames: Sequence[tuple[str, str]]) -> None:
    others = defaultdict(list)
    for pair in renames:
        for name, other in (pair, pair[::-1]):
            others[without_extension(name)].append(other)
    for entry in entries if others else ():
        entry.aliases += others.get(entry.video, [])


def _by_id(entries: Iterable[Entry]) -> tuple[dict[str, Entry], list[str]]:
    """A clip's id has its times, unless they may only say where a file of its own was cut from."""
    usable, unusable = list[Entry](), list[Entry]()
    for entry in entries:
        (unusable if entry.span and entry.span[1] <= max(0, entry.span[0]) else usable).append(entry)
    parts, clips, joined = Counter(entry.video for entry in usable), dict[str, Entry](), []
    for entry in usable:
        if entry.span:
            longer = entry.duration and not entry.source and not is_all_of(entry.span, entry.duration)
            entry.alone = parts[entry.video] == 1 and not longer
        clip = with_span(entry.video, entry.span) if entry.span and not entry.alone else entry.video
        if (first := clips.setdefault(clip, entry)) is not entry:  # a video called a@1-2, and that span of a
            first.captions += entry.captions
            first.splits |= entry.splits
            first.file_splits |= entry.file_splits
            joined.append(clip)
    empty = [with_span(entry.video, entry.span) for entry in unusable if entry.span]
    notes = counted_note("Spans that are empty or reversed, left out", empty)
    return clips, notes + counted_note("Clips that have one id, and are taken for one", joined)


def _name_categories(entries: Mapping[Key, Entry], names: Mapping[str, str]) -> list[str]:
    for entry in entries.values():
        entry.category = names.get(entry.category or "", entry.category)
    numbers = {entry.category for entry in entries.values() if entry.category and entry.category.isdigit()}
    if len(numbers) < 2:
        return []
    return ["Categories are numbers, which have no meaningful word vectors. Give category.txt with the caption files."]
