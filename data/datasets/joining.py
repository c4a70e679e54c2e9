"""Which file each clip is in."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from reelcap.data.captions.values import spelled
from reelcap.data.datasets.entries import ClipEntry
from reelcap.data.ids import match_ids, require_aligned
from reelcap.data.video.files import Listing


@dataclass(frozen=True)
class Joined:
    """Clips joined to the files of a folder."""

    files: list[Path]
    """All the folder's videos."""
    by_clip: dict[str, list[Path]]
    """Each clip's file: none, one, or several if its name is ambiguous."""
    cut_already: set[str]
    """Clips with times whose file is that part alone."""


def join_files(entries: Mapping[str, ClipEntry], listing: Listing) -> Joined:
    """Find each clip's file by its video's name. A span may also be in a file named for its times, or in its source."""
    top = len(listing.folder.parts)
    files = {"/".join(path.parts[top:]): path for path in listing.videos.values()}
    spellings = {name: list(dict.fromkeys([name, spelled(name)])) for name in files}
    video_names = {entry.video: entry.video_names for entry in entries.values()}
    by_video = match_ids(video_names, spellings)
    if len(video_names) == len(files):
        require_aligned(video_names, files, by_video)
    if clip_names := {entry.video: video_names[entry.video] for entry in entries.values() if entry.source}:
        by_video |= match_ids(clip_names, spellings, by_number=False)  # the clip 2 of one video is not video2.mp4
    matches = {clip: by_video[entry.video] for clip, entry in entries.items()}
    cut_already = {clip for clip, entry in entries.items() if entry.source and matches[clip]}

    if unmatched := {clip: entry for clip, entry in entries.items() if entry.span and not matches[clip]}:
        cut_names = {clip: _names_when_cut(entry) for clip, entry in unmatched.items()}
        cut_files = match_ids(cut_names, spellings, by_number=False)
        sources = match_ids({entry.source: [entry.source] for entry in unmatched.values() if entry.source}, spellings)
        for clip, entry in unmatched.items():
            if cut_files[clip]:
                matches[clip] = cut_files[clip]
                cut_already.add(clip)
            elif entry.source:
                matches[clip] = sources[entry.source]
    by_clip = {clip: _nearest(entries[clip], [files[name] for name in names]) for clip, names in matches.items()}
    return Joined(list(files.values()), by_clip, cut_already)


def _names_when_cut(entry: ClipEntry) -> list[str]:
    """The names that a file of just this span may have: Reelcap's for the clip, MSVD's and Kinetics'."""
    assert entry.span
    video = entry.whole_video
    start, end = entry.span
    return [*entry.timed_names, f"{video}_{start:g}_{end:g}", f"{video}_{start:06g}_{end:06g}"]


def _nearest(entry: ClipEntry, paths: list[Path]) -> list[Path]:
    """The paths to which the clip's name leads from its caption file's own folder, or else all that were given."""
    if len(paths) < 2 or not entry.folder:
        return paths
    meant = os.path.realpath(entry.folder / entry.video)
    return [path for path in paths if os.path.realpath(path.with_suffix("")) == meant] or paths
