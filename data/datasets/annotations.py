"""All that several caption files say, gathered by clip."""

import gc
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from reelcap.data.captions.records import Contents
from reelcap.data.captions.registry import read_caption_file, read_caption_files
from reelcap.data.captions.values import split_in_path
from reelcap.data.datasets.entries import ClipEntry
from reelcap.data.datasets.lists import ClipKey, merge_lists, without_lists_sentences
from reelcap.data.errors import InputError
from reelcap.data.ids import VIDEO_SUFFIXES, counted_note, distinct_names, without_extension
from reelcap.data.settings import DataSettings
from reelcap.data.spans import is_all_of, with_span


@dataclass(frozen=True)
class Annotations:
    entries: dict[str, ClipEntry]  # by the clip's id. Captions may be empty strings, and a test clip may have none.
    forms: dict[Path, str]
    notes: list[str]


def read_annotations(paths: Sequence[Path], settings: DataSettings | None = None) -> Annotations:
    """Read caption files and split lists of any forms, and gather what they say by clip."""
    distinct_paths = {os.path.realpath(path): path for path in paths}
    with _without_garbage_collection():
        files = read_caption_files(list(distinct_paths.values()), settings or DataSettings())
        files |= _companions(files)
        files, sentence_notes = without_lists_sentences(files)
        _add_folders_to_shared_names(files)
        ids = _ids_by_name(files.values())
        entries = _captioned_entries(files, ids)
    if not entries:
        held = "; ".join(f"{path} ({contents.form})" for path, contents in files.items()) or "no file"
        raise InputError(f'No captions in {held}. Give a caption file; in a table, name their column "caption".')

    renames = [pair for contents in files.values() for pair in contents.renames]
    _add_aliases(entries.values(), renames)
    uncaptioned, list_notes = merge_lists(entries, files, ids)
    _add_aliases(uncaptioned.values(), renames)
    entries |= uncaptioned
    category_notes = _name_categories(entries.values(), files.values())
    clips, span_notes = _by_id(entries.values())

    file_notes = dict.fromkeys(note for contents in files.values() for note in contents.notes)
    return Annotations(
        clips,
        forms={path: contents.form for path, contents in files.items()},
        notes=[*file_notes, *sentence_notes, *list_notes, *category_notes, *span_notes],
    )


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause Python's collector, which would go through a large file's millions of objects again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _companions(files: Mapping[Path, Contents]) -> dict[Path, Contents]:
    """MSVD's mapping and MSR-VTT's category names, from beside a file that needs them, unless they were given."""
    has_mapping = any(contents.renames for contents in files.values())
    has_category_names = any(contents.category_names for contents in files.values())
    wanted = []
    for path, contents in files.items():
        if not contents.rows:
            continue
        first = contents.rows[0]
        if not has_mapping and re.fullmatch(r"vid\d+|.{11}_\d+_\d+", first.video):
            wanted.append(path.parent / "youtube_mapping.txt")
        if not has_category_names and first.category and first.category.isdigit():
            wanted.append(path.parent / "category.txt")
    return {path: read_caption_file(path, DataSettings()) for path in dict.fromkeys(wanted) if path.is_file()}


def _add_folders_to_shared_names(files: Mapping[Path, Contents]) -> None:
    """Turn 0001.mp4 into train/0001.mp4, in place, if files in several folders each have such a video beside them."""
    folder_of = {path: Path(os.path.realpath(_folder_of(path))) for path in files}
    if len(set(folder_of.values())) < 2:
        return
    folders_by_name: dict[str, set[Path]] = defaultdict(set)
    for path, contents in files.items():
        for row in contents.rows:
            folders_by_name[row.video].add(folder_of[path])
    common_folder = {
        name: os.path.commonpath(folders)
        for name, folders in folders_by_name.items()
        if len(folders) > 1 and all(_is_in_folder(name, folder) for folder in folders)
    }
    for path, contents in files.items():
        for row in contents.rows:
            if row.video in common_folder and not Path(row.video).is_absolute() and ".." not in Path(row.video).parts:
                row.video = (folder_of[path].relative_to(common_folder[row.video]) / row.video).as_posix()


def _folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _is_in_folder(video: str, folder: Path) -> bool:
    return any(os.path.lexists(f"{folder}/{video}{ending}") for ending in ("", *VIDEO_SUFFIXES))


def _ids_by_name(files: Iterable[Contents]) -> dict[str, str]:
    """The video's id for each name in the files. `a.mp4` and `a` are the video `a`, unless there is an `a.avi` too."""
    names = {name for contents in files for row in contents.rows for name in (row.video, row.source)}
    file_names = {name: (stem, name) for name in names if (stem := without_extension(name)) != name}
    return {name: name for name in names} | distinct_names(file_names)


def _captioned_entries(files: Mapping[Path, Contents], ids: Mapping[str, str]) -> dict[ClipKey, ClipEntry]:
    """An entry for each clip that has captions in any of the files."""
    entries: dict[ClipKey, ClipEntry] = {}
    for path, contents in files.items():
        file_split = split_in_path(path)
        folder = _folder_of(path)
        for row in contents.rows:
            if not row.captions:
                continue
            key = (ids[row.video], row.span)
            if key not in entries:
                entries[key] = ClipEntry(*key, folder=folder, source=row.source, source_id=ids[row.source])
            entries[key].add(row)
            entries[key].file_splits.add(file_split)
    return entries


def _add_aliases(entries: Iterable[ClipEntry], renames: Sequence[tuple[str, str]]) -> None:
    """Give each entry the other name of every pair in `renames` that has its video's."""
    other_names = defaultdict(list)
    for first, second in renames:
        other_names[without_extension(first)].append(second)
        other_names[without_extension(second)].append(first)
    for entry in entries:
        entry.aliases += other_names.get(entry.video, [])


def _by_id(entries: Iterable[ClipEntry]) -> tuple[dict[str, ClipEntry], list[str]]:
    """The entries by their clips' ids; and notes on those that are left out or joined.

    A clip's id has its times, unless they may only say where a file of its own was cut from.
    """
    usable = []
    empty = []
    for entry in entries:
        if entry.span and entry.span[1] <= max(0, entry.span[0]):
            empty.append(with_span(entry.video, entry.span))
        else:
            usable.append(entry)
    clips_in_video = Counter(entry.video for entry in usable)
    clips: dict[str, ClipEntry] = {}
    joined = []
    for entry in usable:
        if entry.span:
            video_is_longer = entry.duration and not entry.source and not is_all_of(entry.span, entry.duration)
            entry.alone = clips_in_video[entry.video] == 1 and not video_is_longer
        clip = with_span(entry.video, entry.span) if entry.span and not entry.alone else entry.video
        if clip in clips:  # a video called a@1-2, and that span of a
            clips[clip].captions += entry.captions
            clips[clip].splits |= entry.splits
            clips[clip].file_splits |= entry.file_splits
            joined.append(clip)
        else:
            clips[clip] = entry
    notes = counted_note("Spans that are empty or reversed, left out", empty)
    return clips, notes + counted_note("Clips that have one id, and are taken for one", joined)


def _name_categories(entries: Collection[ClipEntry], files: Iterable[Contents]) -> list[str]:
    """Replace categories' numbers with the names that the files give them. Returns a note if numbers are left."""
    names = {number: name for contents in files for number, name in contents.category_names.items()}
    for entry in entries:
        if entry.category in names:
            entry.category = names[entry.category]
    numbers = {entry.category for entry in entries if entry.category and entry.category.isdigit()}
    if len(numbers) < 2:
        return []
    return ["Categories are numbers, which have no meaningful word vectors. Give category.txt with the caption files."]
