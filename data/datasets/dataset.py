"""Caption files and a folder of videos, joined into clips with splits."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from reelcap.data.captions.sidecars import SUFFIXES, is_sidecar
from reelcap.data.datasets.annotations import read_annotations
from reelcap.data.datasets.entries import Entry, names_of
from reelcap.data.datasets.joining import Joined, join_files
from reelcap.data.datasets.splits import choose_splits, stable_fraction
from reelcap.data.datasets.standard_splits import SPLITS
from reelcap.data.errors import InputError
from reelcap.data.ids import counted_note, some
from reelcap.data.settings import DataSettings
from reelcap.data.spans import Span, is_all_of
from reelcap.data.video.files import Listing, list_folder


@dataclass(frozen=True)
class Clip:
    id: str
    captions: tuple[str, ...]  # none only for a test clip that is to be predicted and cannot be scored
    split: str  # "train", "val" or "test"
    path: Path | None = None
    category: str | None = None  # in words, such as "food/drink"
    group: str | None = None
    aliases: tuple[str, ...] = ()  # its other names, such as the YouTube name of MSVD's vid1
    span: Span | None = None  # None for all of its file
    video: str = ""  # the id of the video that it is, or is a span of
    duration: float | None = None  # that video's, as the caption files say


@dataclass(frozen=True)
class Dataset:
    clips: dict[str, Clip]
    standard: str | None = None  # "msvd" or "msrvtt", only for the whole standard split with no file missing
    videos: Path | None = None
    split_origin: str = "the caption files"
    published_split: bool = False  # a standard split, whole or not
    forms: dict[Path, str] = field(default_factory=dict)  # every file read, those found beside the captions too
    uncaptioned: list[Path] = field(default_factory=list)
    ambiguous: dict[str, list[Path]] = field(default_factory=dict)  # ids that fit several files
    contested: list[str] = field(default_factory=list)  # ids that were given several splits
    notes: list[str] = field(default_factory=list)
    split_hashed: bool = False  # nobody chose the splits
    language: str = ""  # as the user named it

    def split(self, name: str) -> list[Clip]:
        return [clip for clip in self.clips.values() if clip.split == name]


def load_dataset(
    caption_files: Sequence[Path], videos: Path | None, limit: int | None = None, settings: DataSettings | None = None
) -> Dataset:
    """Read and join. What is wrong with the result is for `check_dataset` to say.

    `limit` keeps about that many clips that have files, some from every split.
    """
    settings = settings or DataSettings()
    annotations = read_annotations(caption_files, settings)
    if not any(any(entry.captions) for entry in annotations.entries.values()):
        cause = "every caption is empty." if annotations.entries else annotations.notes[-1]
        raise InputError(f"{some(map(str, caption_files))}: {cause}")
    entries = {clip: entry for clip, entry in annotations.entries.items() if any(entry.captions) or entry.is_tested}
    listing = list_folder(videos) if videos else None
    joined = join_files(entries, listing) if listing else Joined([], {clip: [] for clip in entries}, set())
    entries, unscored_notes = _without_strays(entries, joined)
    splits = choose_splits(entries)

    names = names_of(entries)
    clips = {
        clip: Clip(
            clip,
            tuple(filter(None, entry.captions)),
            splits.by_video[clip],
            joined.found[clip][0] if len(joined.found[clip]) == 1 else None,
            entry.category,
            entry.group,
            tuple(name for name in names[clip] if name != clip),
            None if clip in joined.cut_already else entry.span,
            clip if clip in joined.cut_already else entry.whole_video,
            entry.duration,
        )
        for clip, entry in entries.items()
    }
    matched = {path for clip in entries for path in joined.found[clip]}
    blank = [
        clip
        for clip, entry in annotations.entries.items()
        if not all(entry.captions) and (clip not in clips or clips[clip].captions)
    ]
    blank_notes = [f"Empty captions are left out: {some(blank)}."] if blank else []
    dataset = Dataset(
        clips,
        standard=splits.standard if videos is None or all(clip.path for clip in clips.values()) else None,
        videos=videos,
        language=settings.language,
        split_origin=splits.origin,
        split_hashed=splits.hashed,
        published_split=splits.published,
        forms=annotations.forms,
        uncaptioned=[path for path in joined.files if path not in matched],
        ambiguous={clip: joined.found[clip] for clip in entries if len(joined.found[clip]) > 1},
        contested=splits.contested,
        notes=annotations.notes
        + unscored_notes
        + splits.notes
        + blank_notes
        + _passed_over(listing, annotations.forms),
    )
    return dataset if limit is None else limited(dataset, limit)


def _passed_over(listing: Listing | None, caption_files: Collection[Path]) -> list[str]:
    """Caption files among the videos are no news, nor is any that may be one if each video has its own."""
    names = {path.name for path in caption_files}
    sidecars = SUFFIXES * any(path.is_dir() or is_sidecar(path) for path in caption_files)
    return listing.notes(lambda path: path.name in names or path.suffix.lower() in sidecars) if listing else []


def _without_strays(entries: dict[str, Entry], joined: Joined) -> tuple[dict[str, Entry], list[str]]:
    """Test clips without captions are predicted, as for a challenge. A few among others that have them need a file."""
    bare = {clip for clip, entry in entries.items() if not any(entry.captions)}
    challenge = bool(bare) and all(clip in bare for clip, entry in entries.items() if entry.is_tested)
    strays = [] if challenge else [clip for clip in entries if clip in bare and not joined.found[clip]]
    notes = counted_note("Listed without captions, and left out", strays)
    if kept := bare.difference(strays):
        notes.append(f"{len(kept):,} test clips have no captions, so they are predicted and not scored.")
    for clip in kept:
        entries[clip].splits = {"test"}
    return {clip: entry for clip, entry in entries.items() if clip not in bare or clip in kept}, notes


def limited(dataset: Dataset, limit: int) -> Dataset:
    if limit < 1:
        raise InputError(f"The limit must be 1 video or more, not {limit}.")
    usable = [clip for clip in dataset.clips.values() if clip.path or dataset.videos is None]
    if not usable or limit >= len(dataset.clips) == len(usable):
        return dataset
    kept = set()
    for split in SPLITS:
        ids = sorted((clip.id for clip in usable if clip.split == split), key=lambda id_: stable_fraction(f"/{id_}"))
        kept.update(ids[: max(2, round(limit * len(ids) / len(usable)))])  # CIDEr is always 0 on one video
    return replace(
        dataset,
        clips={clip.id: clip for clip in usable if clip.id in kept},
        standard=None,
        notes=[*dataset.notes, f"Limited to {len(kept):,} of {len(dataset.clips):,} videos: scores cover only these."],
    )


_ROUNDING_SECONDS = 0.05
"""Published ends are often past the last frame by this much, which is not worth a word."""


def fit_spans(dataset: Dataset, pictures: Mapping[Path, Span]) -> Dataset:
    """`pictures` says when those of each file begin and end."""
    spans_in = Counter(clip.path for clip in dataset.clips.values() if clip.path)
    clips, whole, trimmed, outside = {}, [], [], []
    for name, clip in dataset.clips.items():
        if clip.span and clip.path and clip.path in pictures:
            (start, end), (first, last) = clip.span, pictures[clip.path]
            if spans_in[clip.path] == 1 and is_all_of(clip.span, last):
                whole += [name] if start > _ROUNDING_SECONDS else []
                clip = replace(clip, span=None)
            elif start >= last - 0.001 or end <= first + 0.001:
                outside.append(name)
                continue
            else:
                trimmed += [name] if start < first or last + _ROUNDING_SECONDS < end < math.inf else []
                clip = replace(clip, span=(max(first, start), min(end, last)))
        clips[name] = clip
    notes = [
        *dataset.notes,
        *counted_note("Files that are as long as their one span, and so are not cut again", whole),
        *counted_note("Spans that run past an end of their video, trimmed", trimmed),
        *counted_note("Spans in which their video has no picture, left out", outside),
    ]
    return replace(dataset, clips=clips, notes=notes)
