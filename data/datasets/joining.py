"""Which file each clip is in."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from reelcap.data.captions.values import spelled
from reelcap.data.datasets.entries import Entry
from reelcap.data.ids import match_ids, require_aligned
from reelcap.data.video.files import Listing


@dataclass(frozen=True)
class Joined:
    files: list[Path]
    found: dict[str, list[Path]]
    """By clip: none, one, or several if its name is ambiguous."""
    cut_already: set[str]
    """Clips with times whose file is that part alone."""


def join_files(entries: Mapping[str, Entry], listing: Listing) -> Joined:
    top = len(listing.folder.parts)
    files = {"/".join(path.parts[top:]): path for path in listing.videos.values()}
    known = {name: list({name: None, spelled(name): None}) for name in files}
    names = {entry.video: entry.video_names for entry in entries.values()}
    by_video = match_ids(names, known)
    if len(names) == len(files):
        require_aligned(names, files, by_video)
    if own := {entry.video: names[entry.video] for entry in entries.values() if entry.source}:
        by_video |= match_ids(own, known, by_number=False)  # the clip 2 of one video is not video2.mp4
    matches = {clip: by_video[entry.video] for clip, entry in entries.items()}
    cut_already = {clip for clip, entry in entries.items() if entry.source and matches[clip]}

    if lacking := {clip: entry for clip, entry in entries.items() if entry.span and not matches[clip]}:
        cut = match_ids({clip: _names_when_cut(entry) for clip, entry in lacking.items()}, known, by_number=False)
        sources = match_ids({entry.source: [entry.source] for entry in lacking.values() if entry.source}, known)
        cut_already.update(clip for clip in lacking if cut[clip])
        matches |= {clip: cut[clip] or sources.get(entry.source, []) for clip, entry in lacking.items()}
    found = {clip: _nearest(entries[clip], [files[name] for name in names]) for clip, names in matches.items()}
    return Joined(list(files.values()), found, cut_already)


def _names_when_cut(entry: Entry) -> list[str]:
    """As MSVD and Kinetics name their files, and as Reelcap names a clip."""
    assert entry.span
    video, (start, end) = entry.whole_video, entry.span
    return [*entry.timed_names, f"{video}_{start:g}_{end:g}", f"{video}_{start:06g}_{end:06g}"]


def _nearest(entry: Entry, paths: list[Path]) -> list[Path]:
    """Of several files that fit, one that the name leads to from its caption file's own folder."""
    if len(paths) < 2 or not entry.folder:
        return paths
    meant = os.path.realpath(entry.folder / entry.video)
    return [path for path in paths if os.path.realpath(path.with_suffix("")) == meant] or paths
