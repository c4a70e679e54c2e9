"""Score predictions against references, each from files or a mapping, whose ids may be spelled in another way."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from data.arguments import OneOrMore, listed
from data.captions.fields import clean_captions
from data.datasets.annotations import Entry, names_of, read_annotations
from data.errors import InputError
from data.ids import match_ids, some
from pipeline.metrics.scoring import Scores, score


@dataclass(frozen=True)
class FileScores:
    scores: Scores
    expected: int
    missing: list[str]  # videos with references and no prediction
    unknown: list[str]  # predictions without references

    def to_json(self) -> dict[str, Any]:
        scores = self.scores
        counts = {
            "expected": self.expected,
            "scored": len(scores.per_video),
            "missing": self.missing,
            "unknown": self.unknown,
        }
        return scores.values | counts | {"tokenizer": scores.tokenizer, "notes": scores.notes}


Captions = OneOrMore | Mapping[Any, str | Sequence[str]]
"""Caption files, or each video's caption or captions by its id."""


def score_files(predictions: Captions, references: Captions, meteor: bool = True) -> FileScores:
    where, guesses = _read(predictions, "The predictions")
    truths = {video: entry for video, entry in _read(references, "The references")[1].items() if any(entry.captions)}
    matches = match_ids(names_of(guesses), names_of(truths))
    _refuse_doubts(where, guesses, matches)
    captions = {videos[0]: guesses[name].captions[0] for name, videos in matches.items() if videos}
    if not captions:
        raise InputError(
            f"{where}: none of its ids ({some(guesses)}) is among the references' ({some(truths)}). "
            "Give the references of the same videos; for MSVD, keep youtube_mapping.txt beside them."
        )
    missing = _missing(truths, captions)
    unknown = [name for name, videos in matches.items() if not videos]
    expected = len(captions) + len(missing)

    scores = score(captions, {video: list(filter(None, truths[video].captions)) for video in captions}, meteor)
    notes = []
    if missing:
        notes.append(f"Scores cover {len(captions):,} of {expected:,} videos. Missing predictions: {some(missing)}.")
    if unknown:
        notes.append(f"Unknown videos, whose predictions are left out ({len(unknown):,}): {some(unknown)}.")
    if empty := [video for video, caption in captions.items() if not caption]:
        notes.append(f"Empty predictions, which score 0 ({len(empty):,}): {some(empty)}.")
    return FileScores(replace(scores, notes=notes + scores.notes), expected, missing, unknown)


def _read(captions: Captions, name: str) -> tuple[str, dict[str, Entry]]:
    """What to call them in a message, and each video's."""
    if not isinstance(captions, Mapping):
        paths = listed(captions)
        if not all(isinstance(path, str | Path) for path in paths):
            raise InputError(f"{name} must be caption files, or a mapping from each video's id to its text.")
        return ", ".join(map(str, paths)), read_annotations(list(map(Path, paths))).entries
    entries: dict[str, Entry] = {}
    for video, given in captions.items():
        texts = list(given) if isinstance(given, list | tuple) else [given]
        if not texts or not all(isinstance(text, str) for text in texts):
            raise InputError(f"{name}: {video!r} has {given!r}, where a caption or a list of captions is needed.")
        entries.setdefault(str(video), Entry()).captions += clean_captions(texts, f"{name}, {video}")
    return name, entries


def _refuse_doubts(where: str, guesses: dict[str, Entry], matches: dict[str, list[str]]) -> None:
    for name, videos in matches.items():
        if len(videos) > 1:
            raise InputError(f"{where}: the id {name} is ambiguous; it could mean {some(videos)}. Write it in full.")
    counts: Counter[str] = Counter()
    for name, videos in matches.items():
        counts[videos[0] if videos else name] += len(guesses[name].captions)
    if repeated := [video for video, count in counts.items() if count > 1]:
        raise InputError(
            f"{where}: more than one prediction for {some(repeated)}. "
            "Keep one for each video, and give the predictions before the references."
        )


def _missing(truths: dict[str, Entry], predicted: dict[str, str]) -> list[str]:
    """Where the references have splits, only those that the predictions touch are expected."""

    def part(entry: Entry) -> frozenset[str | None]:
        return frozenset(entry.splits or entry.file_splits)

    touched = {part(truths[video]) for video in predicted}
    return [video for video, entry in truths.items() if video not in predicted and part(entry) in touched]
