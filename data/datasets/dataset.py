"""Caption files and a folder of videos, joined into clips with splits."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from data.datasets.annotations import names_of, read_annotations
from data.datasets.splits import choose_splits, stable_fraction
from data.datasets.standard_splits import SPLITS
from data.errors import InputError
from data.ids import match_ids, some
from data.video.files import find_videos


@dataclass(frozen=True)
class Clip:
    id: str
    captions: tuple[str, ...]
    split: str  # "train", "val" or "test"
    path: Path | None = None
    category: str | None = None  # in words, such as "food/drink"
    group: str | None = None
    aliases: tuple[str, ...] = ()  # its other names, such as the YouTube name of MSVD's vid1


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

    def split(self, name: str) -> list[Clip]:
        return [clip for clip in self.clips.values() if clip.split == name]


def load_dataset(caption_files: Sequence[Path], videos: Path | None, limit: int | None = None) -> Dataset:
    """Read and join. What is wrong with the result is for `check_dataset` to say.

    `limit` keeps about that many clips that have files, some from every split.
    """
    annotations = read_annotations(caption_files)
    entries = {video: entry for video, entry in annotations.entries.items() if any(entry.captions)}
    if not entries:
        raise InputError(f"{some(map(str, caption_files))}: every caption is empty.")
    splits = choose_splits(entries)

    files = {path.relative_to(videos).as_posix(): path for path in find_videos(videos).values()} if videos else {}
    matches = match_ids(names_of(entries), {name: [name] for name in files})
    clips = {
        video: Clip(
            video,
            tuple(filter(None, entry.captions)),
            splits.by_video[video],
            files[matches[video][0]] if len(matches[video]) == 1 else None,
            entry.category,
            entry.group,
            tuple(entry.aliases),
        )
        for video, entry in entries.items()
    }
    matched = {name for names in matches.values() for name in names}
    blank = [video for video, entry in annotations.entries.items() if not all(entry.captions)]
    dataset = Dataset(
        clips,
        standard=splits.standard if videos is None or all(clip.path for clip in clips.values()) else None,
        videos=videos,
        split_origin=splits.origin,
        split_hashed=splits.hashed,
        published_split=splits.published,
        forms=annotations.forms,
        uncaptioned=[path for name, path in files.items() if name not in matched],
        ambiguous={video: [files[name] for name in names] for video, names in matches.items() if len(names) > 1},
        contested=splits.contested,
        notes=annotations.notes + splits.notes + ([f"Empty captions are left out: {some(blank)}."] if blank else []),
    )
    return dataset if limit is None else _limited(dataset, limit)


def _limited(dataset: Dataset, limit: int) -> Dataset:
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
