"""Caption files and a folder of videos, joined into clips with splits."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from reelcap.data.addresses import RemoteFile
from reelcap.data.captions.sidecars import SUFFIXES, is_sidecar
from reelcap.data.datasets.annotations import read_annotations
from reelcap.data.datasets.entries import ClipEntry, names_of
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
    remote: dict[Path, RemoteFile] = field(default_factory=dict)  # for videos at an address: what each path stands for

    def split(self, name: str) -> list[Clip]:
        return [clip for clip in self.clips.values() if clip.split == name]


def load_dataset(
    caption_files: Sequence[Path],
    videos: Path | Listing | None,
    limit: int | None = None,
    settings: DataSettings | None = None,
) -> Dataset:
    """Read the captions, find each clip's file in `videos`, and give it a split. `check_dataset` says what is wrong.

    `limit` keeps about that many clips that have files, some from every split.
    """
    settings = settings or DataSettings()
    annotations = read_annotations(caption_files, settings)
    if not any(any(entry.captions) for entry in annotations.entries.values()):
        cause = "every caption is empty." if annotations.entries else annotations.notes[-1]
        raise InputError(f"{some(map(str, caption_files))}: {cause}")
    entries = {clip: entry for clip, entry in annotations.entries.items() if any(entry.captions) or entry.is_tested}
    listing = list_folder(videos) if isinstance(videos, Path) else videos
    joined = join_files(entries, listing) if listing else Joined([], {clip: [] for clip in entries}, set())
    entries, unscored_notes = _without_strays(entries, joined)
    splits = choose_splits(entries)
    clips = _clips(entries, joined, splits.by_video)

    matched = {path for clip in clips for path in joined.by_clip[clip]}
    notes = annotations.notes + unscored_notes + splits.notes + _empty_caption_notes(annotations.entries, clips)
    if listing:
        notes += _other_file_notes(listing, annotations.forms)
    dataset = Dataset(
        clips,
        standard=splits.standard if videos is None or all(clip.path for clip in clips.values()) else None,
        videos=listing.folder if listing else None,
        language=settings.language,
        split_origin=splits.origin,
        split_hashed=splits.hashed,
        published_split=splits.published,
        forms=annotations.forms,
        uncaptioned=[path for path in joined.files if path not in matched],
        ambiguous={clip: joined.by_clip[clip] for clip in clips if len(joined.by_clip[clip]) > 1},
        contested=splits.contested,
        notes=notes,
        remote=listing.remote if listing else {},
    )
    return dataset if limit is None else limited(dataset, limit)


def _clips(entries: Mapping[str, ClipEntry], joined: Joined, splits: Mapping[str, str]) -> dict[str, Clip]:
    """A clip for each entry, with its file and its split. A span whose file is that part alone is a whole video."""
    names = names_of(entries)
    clips = {}
    for clip_id, entry in entries.items():
        paths = joined.by_clip[clip_id]
        is_cut = clip_id in joined.cut_already
        clips[clip_id] = Clip(
            clip_id,
            captions=tuple(filter(None, entry.captions)),
            split=splits[clip_id],
            path=paths[0] if len(paths) == 1 else None,
            category=entry.category,
            group=entry.group,
            aliases=tuple(name for name in names[clip_id] if name != clip_id),
            span=None if is_cut else entry.span,
            video=clip_id if is_cut else entry.whole_video,
            duration=entry.duration,
        )
    return clips


def _empty_caption_notes(entries: Mapping[str, ClipEntry], clips: Mapping[str, Clip]) -> list[str]:
    """A note on the entries with an empty caption, except test clips that are kept with no captions at all."""
    unscored = {clip.id for clip in clips.values() if not clip.captions}
    names = [clip for clip, entry in entries.items() if not all(entry.captions) and clip not in unscored]
    return [f"Empty captions are left out: {some(names)}."] if names else []


def _other_file_notes(listing: Listing, caption_files: Collection[Path]) -> list[str]:
    """Notes on what the videos' folder holds besides videos and caption files."""
    names = {path.name for path in caption_files}
    has_sidecars = any(path.is_dir() or is_sidecar(path) for path in caption_files)

    def is_caption_file(path: Path) -> bool:
        return path.name in names or (has_sidecars and path.suffix.lower() in SUFFIXES)

    return listing.notes(is_caption_file)


def _without_strays(entries: dict[str, ClipEntry], joined: Joined) -> tuple[dict[str, ClipEntry], list[str]]:
    """The entries without the test clips that have neither captions nor a file; and notes.

    If no test clip has captions, as in a challenge, all are kept. Those that are kept are predicted and not scored.
    """
    uncaptioned = {clip for clip, entry in entries.items() if not any(entry.captions)}
    is_challenge = all(clip in uncaptioned for clip, entry in entries.items() if entry.is_tested)
    strays = [] if is_challenge else [clip for clip in entries if clip in uncaptioned and not joined.by_clip[clip]]
    notes = counted_note("Listed without captions, and left out", strays)
    if kept := uncaptioned.difference(strays):
        notes.append(f"{len(kept):,} test clips have no captions, so they are predicted and not scored.")
    for clip in kept:
        entries[clip].splits = {"test"}
    return {clip: entry for clip, entry in entries.items() if clip not in uncaptioned or clip in kept}, notes


def limited(dataset: Dataset, limit: int) -> Dataset:
    """The dataset with about `limit` of its clips that have files, chosen by a hash from each split in proportion."""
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
    """The dataset with each span trimmed to its file's pictures, or left out if it has none, and notes on those.

    `pictures` says when the pictures of each file begin and end.
    """
    spans_in = Counter(clip.path for clip in dataset.clips.values() if clip.path)
    clips = {}
    whole = []
    trimmed = []
    outside = []
    for name, clip in dataset.clips.items():
        if clip.span and clip.path and clip.path in pictures:
            start, end = clip.span
            first, last = pictures[clip.path]
            if spans_in[clip.path] == 1 and is_all_of(clip.span, last):
                if start > _ROUNDING_SECONDS:
                    whole.append(name)
                clip = replace(clip, span=None)
            elif start >= last - 0.001 or end <= first + 0.001:
                outside.append(name)
                continue
            else:
                if start < first or last + _ROUNDING_SECONDS < end < math.inf:
                    trimmed.append(name)
                clip = replace(clip, span=(max(first, start), min(end, last)))
        clips[name] = clip
    notes = [
        *dataset.notes,
        *counted_note("Files that are as long as their one span, and so are not cut again", whole),
        *counted_note("Spans that run past an end of their video, trimmed", trimmed),
        *counted_note("Spans in which their video has no picture, left out", outside),
    ]
    return replace(dataset, clips=clips, notes=notes)
