"""All that several caption files say, gathered by video."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from data.captions.fields import split_in_file_name
from data.captions.records import Contents
from data.captions.registry import read_caption_file
from data.errors import InputError
from data.ids import match_ids, some, without_extension


@dataclass
class Entry:
    """One video's annotations, filled in as its rows are met."""

    captions: list[str] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)
    splits: set[str] = field(default_factory=set)
    file_splits: set[str | None] = field(default_factory=set)  # what the names of its caption files suggest
    category: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class Annotations:
    entries: dict[str, Entry]  # only videos with captions, which may be empty strings
    forms: dict[Path, str]
    notes: list[str]


def names_of(entries: Mapping[str, Entry]) -> dict[str, list[str]]:
    """Each video's names for `match_ids`. Aliases come first, since `a.mp4` says more than `a`."""
    return {video: [*entry.aliases, video] for video, entry in entries.items()}


def read_annotations(paths: Sequence[Path]) -> Annotations:
    files = {path: read_caption_file(path) for path in {path.resolve(): path for path in paths}.values()}
    files |= _companions(files)
    entries = _gather(files)
    captioned = {video: entry for video, entry in entries.items() if entry.captions}
    if not captioned:
        held = "; ".join(f"{path} ({contents.form})" for path, contents in files.items()) or "no file"
        raise InputError(f'No captions in {held}. Give a caption file; in a table, name their column "caption".')

    _add_aliases(captioned, [pair for contents in files.values() for pair in contents.renames])
    notes = [note for contents in files.values() for note in contents.notes]
    notes += _merge_lists(captioned, {video: entry for video, entry in entries.items() if not entry.captions})
    notes += _name_categories(captioned, {k: v for file in files.values() for k, v in file.category_names.items()})
    return Annotations(captioned, {path: contents.form for path, contents in files.items()}, notes)


def _companions(files: Mapping[Path, Contents]) -> dict[Path, Contents]:
    """MSVD's mapping and MSR-VTT's category names, from beside a file that needs them, unless they were given."""
    wanted = []
    for path, contents in files.items():
        rows = contents.rows[:1]
        if any(re.fullmatch(r"vid\d+|.{11}_\d+_\d+", row.video) for row in rows):
            wanted += [] if any(file.renames for file in files.values()) else [path.with_name("youtube_mapping.txt")]
        if any(row.category and row.category.isdigit() for row in rows):
            wanted += [] if any(file.category_names for file in files.values()) else [path.with_name("category.txt")]
    return {path: read_caption_file(path) for path in dict.fromkeys(wanted) if path.is_file()}


def _gather(files: Mapping[Path, Contents]) -> dict[str, Entry]:
    ids = _ids({row.video for contents in files.values() for row in contents.rows})
    entries: dict[str, Entry] = defaultdict(Entry)
    for path, contents in files.items():
        file_split = split_in_file_name(path)
        for row in contents.rows:
            entry = entries[video := ids[row.video]]
            entry.captions += row.captions
            entry.aliases += [name for name in (row.video, *row.aliases) if name not in (video, *entry.aliases)]
            entry.splits.update([row.split] if row.split else [])
            entry.file_splits.update([file_split] if row.captions else [])
            entry.category = entry.category or row.category
            entry.group = entry.group or row.group
    return entries


def _ids(names: set[str]) -> dict[str, str]:
    """`a.mp4` and `a` are the video `a`, unless there is an `a.avi` too."""
    spellings = defaultdict(set)
    for name in names:
        spellings[without_extension(name)].add(name)
    return {name: stem if len(group - {stem}) < 2 else name for stem, group in spellings.items() for name in group}


def _add_aliases(entries: Mapping[str, Entry], renames: Iterable[tuple[str, str]]) -> None:
    for pair in renames:
        for name, other in (pair, pair[::-1]):
            if entry := entries.get(without_extension(name)):
                entry.aliases.append(other)


def _merge_lists(captioned: Mapping[str, Entry], listed: Mapping[str, Entry]) -> list[str]:
    """Split lists may spell ids in another way than the captions do."""
    unknown = []
    for name, matches in match_ids(names_of(listed), names_of(captioned)).items():
        if len(matches) != 1:
            unknown.append(name)
            continue
        entry, extra = captioned[matches[0]], listed[name]
        entry.splits |= extra.splits
        entry.category, entry.group = entry.category or extra.category, entry.group or extra.group
    return [f"Listed without captions, and left out ({len(unknown):,}): {some(unknown)}."] if unknown else []


def _name_categories(entries: Mapping[str, Entry], names: Mapping[str, str]) -> list[str]:
    for entry in entries.values():
        entry.category = names.get(entry.category or "", entry.category)
    numbers = {entry.category for entry in entries.values() if entry.category and entry.category.isdigit()}
    if len(numbers) < 2:
        return []
    return ["Categories are numbers, which have no meaningful word vectors. Give category.txt with the caption files."]
