"""Which videos train, validate and test: the user's choice, else the standard one, else a stable hash."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from reelcap.data.datasets.entries import ClipEntry
from reelcap.data.datasets.standard_splits import SPLITS, recognise
from reelcap.data.ids import counted_note

HELD_OUT_SHARE = 0.1  # for validation, and again for test


@dataclass(frozen=True)
class Splits:
    by_video: dict[str, str]
    origin: str
    standard: str | None = None  # only when these are all of a dataset's clips, in its standard split
    contested: list[str] = field(default_factory=list)  # videos that were given more than one split
    notes: list[str] = field(default_factory=list)
    published: bool = False  # the split is a standard one, whole or not
    hashed: bool = False  # nobody chose these splits


def choose_splits(entries: Mapping[str, ClipEntry]) -> Splits:
    """Give every clip a split: the one that the caption files give, else its dataset's standard one, else by a hash."""
    standard, standard_splits = recognise(entries) or (None, {})
    stated = _stated_splits(entries, by_file_name=standard is None)
    contested = [clip for clip, splits in stated.items() if len(splits) > 1]
    chosen = {clip: min(splits, key=SPLITS.index) for clip, splits in stated.items()}
    all_train = set(chosen.values()) == {"train"} and set(standard_splits.values()) == set(SPLITS)
    if standard and (all_train or chosen.items() <= standard_splits.items()):
        is_whole = len(standard_splits) == sum(standard.sizes)
        return Splits(
            standard_splits,
            origin=f"the standard split of {standard.title}",
            standard=standard.name if is_whole else None,
            contested=contested,
            notes=[f"All of {standard.title} is marked train, so it gets the standard split."] if all_train else [],
            published=True,
        )
    if not chosen:
        by_hash = _hold_out(entries, ["val", "test"])
        return Splits(by_hash, origin=f"a hash of each {_what_is_hashed(entries.values())}", hashed=True)

    notes = []
    if rest := [clip for clip in entries if clip not in chosen]:
        split_of_group = {_group_of(clip, entries[clip]): split for clip, split in chosen.items()}
        chosen |= {clip: split_of_group.get(_group_of(clip, entries[clip]), "train") for clip in rest}
        notes += counted_note("Given no split, so put with their group or else in train", rest)
    if set(chosen.values()) in ({"train", "test"}, {"train"}):
        chosen |= _hold_out({clip: entry for clip, entry in entries.items() if chosen[clip] == "train"}, ["val"])
        taken = sum(split == "val" for split in chosen.values())
        notes.append(f"No validation split was given, so one was taken from train ({taken:,} of its videos).")
    return Splits(chosen, origin="the caption files", contested=contested, notes=notes)


def stable_fraction(name: str) -> float:
    """A number from 0 to 1 that depends on `name` alone, so that adding videos moves no other."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:6]) / 2**48


def _stated_splits(entries: Mapping[str, ClipEntry], by_file_name: bool) -> dict[str, set[str]]:
    """Each clip's splits from columns and lists, or else from names such as train.csv, if the files name several."""
    in_file_names = {split for entry in entries.values() for split in entry.file_splits if split}
    use_file_names = by_file_name and len(in_file_names) > 1
    stated = {}
    for clip, entry in entries.items():
        splits = entry.splits
        if not splits and use_file_names:
            splits = {split for split in entry.file_splits if split}
        if splits:
            stated[clip] = splits
    return stated


def _group_of(clip: str, entry: ClipEntry) -> str:
    """The name that a clip shares with those that belong in its split: its group's, else its video's, else its own."""
    if entry.group:
        return entry.group
    return entry.whole_video if entry.span else clip


def _what_is_hashed(entries: Collection[ClipEntry]) -> str:
    if any(entry.group for entry in entries):
        return "group"
    return "video" if any(entry.span for entry in entries) else "id"


def _hold_out(entries: Mapping[str, ClipEntry], held_out: list[str]) -> dict[str, str]:
    """Each clip's split by a hash of its group: a share for each of the `held_out` splits, and the rest for train.

    The spans of one file are parted only if there are too few files to fill the splits.
    """
    groups = {clip: _group_of(clip, entry) for clip, entry in entries.items()}
    if len(set(groups.values())) <= len(held_out):
        groups = {clip: entry.group or clip for clip, entry in entries.items()}
    fractions = {group: stable_fraction(group) for group in groups.values()}
    splits = {}
    for group, fraction in fractions.items():
        band = int(fraction / HELD_OUT_SHARE)
        splits[group] = held_out[band] if band < len(held_out) else "train"
    # Among a handful of groups, chance may leave a split empty. It then takes one from the fullest.
    for split in ["train", *held_out]:
        members = {name: [group for group in splits if splits[group] == name] for name in ["train", *held_out]}
        fullest = max(members.values(), key=len)
        must_keep = 0 if split == "train" else 1
        if not members[split] and len(fullest) > must_keep:
            splits[min(fullest, key=fractions.__getitem__)] = split
    return {clip: splits[group] for clip, group in groups.items()}
