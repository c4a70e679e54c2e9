"""Rows without captions, and files that only list a split: what they add to the clips that have captions."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from reelcap.data.captions.forms import msrvtt
from reelcap.data.captions.records import Contents
from reelcap.data.captions.values import split_in_path
from reelcap.data.datasets.entries import Entry
from reelcap.data.ids import counted_note, match_ids, some, without_extension
from reelcap.data.spans import Span, with_span

Key = tuple[str, Span | None]


def without_lists_sentences(files: Mapping[Path, Contents]) -> tuple[dict[Path, Contents], list[str]]:
    """A list may have a sentence for each video, which is one of the main file's and must not count twice."""
    result, notes = dict(files), list[str]()
    largest = max(files.values(), key=lambda one: sum(len(row.captions) for row in one.rows), default=None)
    small = {
        path: one for path, one in files.items() if one is not largest and (one.lists_a_split or split_in_path(path))
    }
    if not small or not largest:
        return result, notes
    main: dict[Key, list[str]] = defaultdict(list)
    for row in largest.rows:
        main[without_extension(row.video), row.span] += row.captions
    for path, contents in small.items():
        theirs = [main.get((without_extension(row.video), row.span)) for row in contents.rows]
        if not theirs or not all(theirs) or not (count := sum(len(row.captions) for row in contents.rows)):
            continue
        pairs = zip(contents.rows, theirs, strict=True)
        repeated = sum(caption in (known or ()) for row, known in pairs for caption in row.captions)
        if contents.lists_a_split or (2 * repeated > count and len(contents.rows) < len(largest.rows)):
            rows = [replace(row, captions=[], split=row.split or split_in_path(path)) for row in contents.rows]
            result[path] = replace(contents, form="split list", rows=rows)
            notes.append(f"{path}: read as a list of videos. Its {count:,} sentences are not added to their captions.")
    return result, notes


def merge_lists(
    entries: dict[Key, Entry], files: Mapping[Path, Contents], names: Mapping[str, str]
) -> tuple[dict[Key, Entry], list[str]]:
    """Changes `entries`. Returns the test clips that have no captions, and notes.

    A list may spell ids in another way than the captions do, and one that names a video reaches all its spans.
    """
    inside: dict[Key, Entry] = {}
    lists: dict[Key, Entry] = {}
    for path, contents in files.items():
        is_list = contents.form != msrvtt.FORM and not any(row.captions for row in contents.rows)
        for row in contents.rows:
            if not row.captions:
                entry = (lists if is_list else inside).setdefault(key := (names[row.video], row.span), Entry(*key))
                entry.take(row)
                if not entry.splits and (split := split_in_path(path)) and (is_list or split == "test"):
                    entry.file_splits.add(split)
                    entry.splits |= {split} if is_list else set()
    if not inside and not lists:
        return {}, []
    by_video: dict[str, list[Key]] = defaultdict(list)
    for key, entry in entries.items():
        for name in {entry.video, entry.whole_video, *([with_span(entry.video, entry.span)] if entry.span else [])}:
            by_video[name].append(key)
    known = {
        name: [*(entries[keys[0]].aliases if entries[keys[0]].video == name else ()), name]
        for name, keys in by_video.items()
    }

    unknown: dict[Key, Entry] = {}
    listed: dict[Key, set[str]] = defaultdict(set)
    for extras in (inside, lists):
        matches = match_ids({extra.video: extra.video_names for extra in extras.values()}, known)
        for own_key, extra in extras.items():
            found = matches[extra.video]
            keys = (
                [key for key in by_video[found[0]] if extra.span in (None, key[1]) or not key[1]]
                if len(found) == 1
                else []
            )
            if not keys:
                unknown[own_key] = extra
            for key in keys:
                entry = entries[key]
                (listed[key] if extras is lists else entry.splits).update(extra.splits)
                entry.category, entry.group = entry.category or extra.category, entry.group or extra.group
    notes = _override(entries, listed)
    test = {key: extra for key, extra in unknown.items() if extra.is_tested}
    for extra in test.values():
        extra.splits = {"test"}
    left = [video for video, span in unknown if (video, span) not in test]
    return test, notes + counted_note("Listed without captions, and left out", left)


def _override(entries: dict[Key, Entry], listed: Mapping[Key, set[str]]) -> list[str]:
    """A list is all of its split: it takes its videos from other splits, and others in that split are dropped."""
    named = set[str]().union(*listed.values())
    moved = [key[0] for key, splits in listed.items() if splits and entries[key].splits - splits]
    dropped = [key for key, entry in entries.items() if not listed.get(key) and entry.splits and entry.splits <= named]
    for key, splits in listed.items():
        entries[key].splits = splits or entries[key].splits
    for key in dropped:
        del entries[key]
    notes = []
    if moved:
        notes.append(f"The split lists override the caption files' own split of {len(moved):,} clips: {some(moved)}.")
    return notes + counted_note("Not in their split's list, and left out", [video for video, _ in dropped])
