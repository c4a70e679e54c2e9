"""Which videos train, validate and test: the user's choice, else the standard one, else a stable hash."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from reelcap.data.datasets.entries import Entry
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


def choose_splits(entries: Mapping[str, Entry]) -> Splits:
    standard, usual = recognise(entries) or (None, {})
    given = _given_splits(entries, by_file_name=standard is None)
    contested = [video for video, splits in given.items() if len(splits) > 1]
    chosen = {video: min(splits, key=SPLITS.index) for video, splits in given.items()}
    all_train = set(chosen.values()) == {"train"} and set(usual.values()) == set(SPLITS)
    if standard and (all_train or chosen.items() <= usual.items()):
        whole = standard.name if len(usual) == sum(standard.sizes) else None
        notes = [f"All of {standard.title} is marked train, so it gets the standard split."] if all_train else []
        return Splits(usual, f"the standard split of {standard.title}", whole, contested, notes, published=True)

    groups = {clip: entry.group or (entry.whole_video if entry.span else clip) for clip, entry in entries.items()}
    timed = {clip for clip, entry in entries.items() if entry.span and not entry.group}
    if not chosen:
        drawn = _hold_out(groups, ["val", "test"], timed)
        hashed = "group" if any(entry.group for entry in entries.values()) else "video" if timed else "id"
        return Splits(drawn, f"a hash of each {hashed}", hashed=True)

    notes = []
    if rest := [video for video in entries if video not in chosen]:
        of_group = {groups[video]: split for video, split in chosen.items()}
        chosen |= {video: of_group.get(groups[video], "train") for video in rest}
        notes += counted_note("Given no split, so put with their group or else in train", rest)
    if set(chosen.values()) in ({"train", "test"}, {"train"}):
        chosen |= _hold_out({video: groups[video] for video in entries if chosen[video] == "train"}, ["val"], timed)
        taken = sum(split == "val" for split in chosen.values())
        notes.append(f"No validation split was given, so one was taken from train ({taken:,} of its videos).")
    return Splits(chosen, "the caption files", None, contested, notes)


def stable_fraction(name: str) -> float:
    """A number from 0 to 1 that depends on `name` alone, so that adding videos moves no other."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:6]) / 2**48


def _given_splits(entries: Mapping[str, Entry], by_file_name: bool) -> dict[str, set[str]]:
    """Splits from columns and lists, or from names such as train.csv and test.csv where files name several."""
    named = {split for entry in entries.values() for split in entry.file_splits if split}
    use_names = by_file_name and len(named) > 1
    given = {
        video: entry.splits or {split for split in entry.file_splits if split and use_names}
        for video, entry in entries.items()
    }
    return {video: splits for video, splits in given.items() if splits}


def _hold_out(groups: Mapping[str, str], held_out: list[str], timed: set[str]) -> dict[str, str]:
    """The `timed` clips of one file are parted only if there are too few files to fill the splits."""
    if len(set(groups.values())) <= len(held_out):
        groups = {clip: clip if clip in timed else group for clip, group in groups.items()}
    fractions = {group: stable_fraction(group) for group in groups.values()}
    splits = {}
    for group, fraction in fractions.items():
        band = int(fraction / HELD_OUT_SHARE)
        splits[group] = held_out[band] if band < len(held_out) else "train"
    # Among a handful of groups, chance may leave a split empty. It then takes one from the fullest.
    for split in ["train", *held_out]:
        members = {name: [group for group in splits if splits[group] == name] for name in ["train", *held_out]}
        fullest = max(members.values(), key=len)
        if not members[split] and len(fullest) > (split != "train"):
            splits[min(fullest, key=fractions.__getitem__)] = split
    return {video: splits[group] for video, group in groups.items()}
