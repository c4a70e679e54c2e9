"""Rows without captions, and files that only list a split: what they add to the clips that have captions."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from reelcap.data.captions.forms import msrvtt
from reelcap.data.captions.records import Contents
from reelcap.data.captions.values import split_in_path
from reelcap.data.datasets.entries import ClipEntry
from reelcap.data.ids import counted_note, match_ids, some, without_extension
from reelcap.data.spans import Span, with_span

ClipKey = tuple[str, Span | None]
"""A video's id, and the clip's span in it."""


def without_lists_sentences(files: Mapping[Path, Contents]) -> tuple[dict[Path, Contents], list[str]]:
    """The files, with the captions taken out of those that only list a split; and a note on each of those.

    A list may have a sentence for each video, which is one of the main file's and must not count twice.
    """
    main = max(files.values(), key=_caption_count, default=None)
    candidates = {
        path: contents
        for path, contents in files.items()
        if contents is not main and (contents.lists_a_split or split_in_path(path))
    }
    if main is None or not candidates:
        return dict(files), []
    main_captions: dict[ClipKey, list[str]] = defaultdict(list)
    for row in main.rows:
        main_captions[without_extension(row.video), row.span] += row.captions

    result = dict(files)
    notes = []
    for path, contents in candidates.items():
        count = _caption_count(contents)
        in_main = [main_captions[without_extension(row.video), row.span] for row in contents.rows]
        if not count or not all(in_main):
            continue
        repeated = 0
        for row, captions in zip(contents.rows, in_main, strict=True):
            repeated += sum(caption in captions for caption in row.captions)
        if contents.lists_a_split or (2 * repeated > count and len(contents.rows) < len(main.rows)):
            rows = [replace(row, captions=[], split=row.split or split_in_path(path)) for row in contents.rows]
            result[path] = replace(contents, form="split list", rows=rows)
            notes.append(f"{path}: read as a list of videos. Its {count:,} sentences are not added to their captions.")
    return result, notes


def _caption_count(contents: Contents) -> int:
    return sum(len(row.captions) for row in contents.rows)


def merge_lists(
    entries: dict[ClipKey, ClipEntry], files: Mapping[Path, Contents], ids: Mapping[str, str]
) -> tuple[dict[ClipKey, ClipEntry], list[str]]:
    """Give `entries` the splits, categories and groups in the files' rows without captions.

    `ids` has the video's id for each name. Returns the test clips that have no captions, and notes.
    """
    in_caption_files, in_lists = _uncaptioned_entries(files, ids)
    if not in_caption_files and not in_lists:
        return {}, []
    unmatched: dict[ClipKey, ClipEntry] = {}
    listed_splits: dict[ClipKey, set[str]] = defaultdict(set)
    for uncaptioned in (in_caption_files, in_lists):
        for extra, keys in _matches(uncaptioned.values(), entries):
            if not keys:
                unmatched[extra.video, extra.span] = extra
            for key in keys:
                entry = entries[key]
                entry.category = entry.category or extra.category
                entry.group = entry.group or extra.group
                if uncaptioned is in_lists:
                    listed_splits[key] |= extra.splits
                else:
                    entry.splits |= extra.splits
    notes = _override_splits(entries, listed_splits)
    test_clips = {key: extra for key, extra in unmatched.items() if extra.is_tested}
    for extra in test_clips.values():
        extra.splits = {"test"}
    left_out = [extra.video for key, extra in unmatched.items() if key not in test_clips]
    return test_clips, notes + counted_note("Listed without captions, and left out", left_out)


def _uncaptioned_entries(
    files: Mapping[Path, Contents], ids: Mapping[str, str]
) -> tuple[dict[ClipKey, ClipEntry], dict[ClipKey, ClipEntry]]:
    """Entries for the rows without captions: first those in caption files, then those in files that are only lists."""
    in_caption_files: dict[ClipKey, ClipEntry] = {}
    in_lists: dict[ClipKey, ClipEntry] = {}
    for path, contents in files.items():
        is_list = contents.form != msrvtt.FORM and not any(row.captions for row in contents.rows)
        entries = in_lists if is_list else in_caption_files
        file_split = split_in_path(path)
        for row in contents.rows:
            if row.captions:
                continue
            key = (ids[row.video], row.span)
            entry = entries.setdefault(key, ClipEntry(*key))
            entry.add(row)
            if file_split and not entry.splits:
                if is_list or file_split == "test":
                    entry.file_splits.add(file_split)
                if is_list:
                    entry.splits.add(file_split)
    return in_caption_files, in_lists


def _matches(
    uncaptioned: Collection[ClipEntry], entries: Mapping[ClipKey, ClipEntry]
) -> Iterator[tuple[ClipEntry, list[ClipKey]]]:
    """Each uncaptioned entry, with the keys of the `entries` that it is about.

    A list may spell ids in another way than the captions do, and one that names a video reaches all its spans.
    """
    if not uncaptioned:
        return
    keys_by_name: dict[str, list[ClipKey]] = defaultdict(list)
    for key, entry in entries.items():
        names = {entry.video, entry.whole_video}
        if entry.span:
            names.add(with_span(entry.video, entry.span))
        for name in names:
            keys_by_name[name].append(key)
    spellings = {}
    for name, keys in keys_by_name.items():
        entry = entries[keys[0]]
        spellings[name] = entry.video_names if entry.video == name else [name]

    matches = match_ids({extra.video: extra.video_names for extra in uncaptioned}, spellings)
    for extra in uncaptioned:
        matched = matches[extra.video]
        keys = keys_by_name[matched[0]] if len(matched) == 1 else []
        yield extra, [(video, span) for video, span in keys if span is None or extra.span in (None, span)]


def _override_splits(entries: dict[ClipKey, ClipEntry], listed_splits: Mapping[ClipKey, set[str]]) -> list[str]:
    """Make each list all of its split: move its clips there, and drop others that were in it. Returns notes."""
    listed = {key: splits for key, splits in listed_splits.items() if splits}
    splits_with_lists = {split for splits in listed.values() for split in splits}
    moved = [entries[key].video for key, splits in listed.items() if entries[key].splits - splits]
    for key, splits in listed.items():
        entries[key].splits = splits
    dropped = []
    for key, entry in list(entries.items()):
        if key not in listed and entry.splits and entry.splits <= splits_with_lists:
            dropped.append(entry.video)
            del entries[key]
    notes = []
    if moved:
        notes.append(f"The split lists override the caption files' own split of {len(moved):,} clips: {some(moved)}.")
    return notes + counted_note("Not in their split's list, and left out", dropped)
