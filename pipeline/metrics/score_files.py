"""Score predictions against references, each from files or a mapping, whose ids may be spelled in another way."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from reelcap.data.captions.hints import MissingFieldError
from reelcap.data.captions.values import clean_caption
from reelcap.data.datasets.annotations import read_annotations
from reelcap.data.datasets.entries import ClipEntry, names_of
from reelcap.data.errors import InputError
from reelcap.data.ids import counted_note, match_ids, require_aligned, some
from reelcap.data.paths import OneOrMore, listed
from reelcap.data.settings import DataSettings
from reelcap.pipeline.metrics.scoring import Scores, score
from reelcap.pipeline.progress import Update, unshown


@dataclass(frozen=True)
class FileScores:
    scores: Scores
    expected: int
    missing: list[str]
    """Videos with references and no prediction."""
    unknown: list[str]
    """Predictions without references."""

    def to_json(self) -> dict[str, Any]:
        return self.scores.values | {
            "expected": self.expected,
            "scored": len(self.scores.per_video),
            "missing": self.missing,
            "unknown": self.unknown,
            "tokenizer": self.scores.tokenizer,
            "language": self.scores.language,
            "notes": self.scores.notes,
        }


Captions = OneOrMore | Mapping[Any, str | Sequence[str]]
"""Caption files, or each video's caption or captions by its id."""


@dataclass(frozen=True)
class Matched:
    """One system's predictions, by the references' ids."""

    captions: dict[str, str]
    missing: list[str]
    unknown: list[str]
    notes: list[str]


@dataclass(frozen=True)
class MatchedSystems:
    systems: list[Matched]
    references: dict[str, list[str]]
    notes: list[str]
    """From the reading of the references."""


@dataclass(frozen=True)
class _CaptionSet:
    """Predictions or references as they were read."""

    label: str
    """What to call them in a message."""
    entries: dict[str, ClipEntry]
    notes: list[str]


def score_files(
    predictions: Captions,
    references: Captions,
    meteor: bool = True,
    settings: DataSettings | None = None,
    update: Update = unshown,
) -> FileScores:
    """Read and score one system's predictions.

    Fields that `settings` name are the references', and the predictions' too if those have them.
    """
    settings = settings or DataSettings()
    read = read_matched([predictions], references, settings)
    (matched,) = read.systems
    scores = score(matched.captions, read.references, meteor, language=settings.language, update=update)
    notes = read.notes + matched.notes + scores.notes
    if not isinstance(predictions, Mapping) and not isinstance(references, Mapping):
        reference_files = [Path(path) for path in listed(references)]
        notes = _second_system_notes(Path(listed(predictions)[0]), reference_files, settings) + notes
    expected = len(matched.captions) + len(matched.missing)
    return FileScores(replace(scores, notes=notes), expected, matched.missing, matched.unknown)


def read_matched(systems: Sequence[Captions], references: Captions, settings: DataSettings) -> MatchedSystems:
    """Read each system's predictions and the references, and match their ids."""
    predictions = [_read_predictions(system, settings) for system in systems]
    read = _read(references, "The references", settings)
    entries = {video: entry for video, entry in read.entries.items() if any(entry.captions)}
    texts = {video: [caption for caption in entry.captions if caption] for video, entry in entries.items()}
    return MatchedSystems([_match(system, entries) for system in predictions], texts, read.notes)


def _read_predictions(predictions: Captions, settings: DataSettings) -> _CaptionSet:
    """Read them by the fields that `settings` name, or by the usual fields if they lack those."""
    try:
        return _read(predictions, "The predictions", settings)
    except MissingFieldError:
        return _read(predictions, "The predictions", DataSettings(spans=settings.spans))


def _read(captions: Captions, subject: str, settings: DataSettings) -> _CaptionSet:
    """Read files or a mapping. Messages call a mapping `subject`."""
    if isinstance(captions, Mapping):
        return _CaptionSet(subject, _entries_of(captions, subject), [])
    paths = listed(captions)
    if not all(isinstance(path, str | Path) for path in paths):
        raise InputError(f"{subject} must be caption files, or a mapping from each video's id to its text.")
    annotations = read_annotations(list(map(Path, paths)), settings)
    return _CaptionSet(", ".join(map(str, paths)), annotations.entries, annotations.notes)


def _entries_of(captions: Mapping[Any, str | Sequence[str]], subject: str) -> dict[str, ClipEntry]:
    """A user's mapping from ids to captions, checked and cleaned as a caption file's are."""
    entries: dict[str, ClipEntry] = {}
    for video, value in captions.items():
        texts = list(value) if isinstance(value, list | tuple) else [value]
        if not texts or not all(isinstance(text, str) for text in texts):
            raise InputError(f"{subject}: {video!r} has {value!r}, where a caption or a list of captions is needed.")
        entry = entries.setdefault(str(video), ClipEntry(str(video)))
        entry.captions += [clean_caption(text, f"{subject}, {video}") for text in texts]
    return entries


def _match(system: _CaptionSet, references: dict[str, ClipEntry]) -> Matched:
    """Find the video of each prediction among the references, and note those that are missing, unknown or empty."""
    predictions = {name: entry for name, entry in system.entries.items() if entry.captions}
    matches = match_ids(names_of(predictions), names_of(references))
    require_aligned(predictions, references, matches)
    _require_one_to_one(system.label, predictions, matches)
    captions = {videos[0]: predictions[name].captions[0] for name, videos in matches.items() if videos}
    if not captions:
        advice = "Give the references of the same videos; for MSVD, keep youtube_mapping.txt beside them."
        if any(entry.span for entry in predictions.values()):
            advice += " A predicted span must have the very times of a reference."
        elif any(entry.span for entry in references.values()):
            advice += " To score whole videos against references that have times, add --no-spans."
        raise InputError(
            f"{system.label}: none of its ids ({some(predictions)}) is among the references' ({some(references)}). "
            f"{advice}"
        )
    missing = _unpredicted(references, captions)
    unknown = [name for name, videos in matches.items() if not videos]
    notes = list(system.notes)
    if missing:
        expected = len(captions) + len(missing)
        notes.append(f"Scores cover {len(captions):,} of {expected:,} videos. Missing predictions: {some(missing)}.")
    notes += counted_note("Unknown videos, whose predictions are left out", unknown)
    notes += counted_note("Empty predictions, which score 0", [video for video in captions if not captions[video]])
    return Matched(captions, missing, unknown, notes)


def _require_one_to_one(label: str, predictions: dict[str, ClipEntry], matches: dict[str, list[str]]) -> None:
    """Refuse an id that could mean several videos, and a video with several predictions."""
    counts: Counter[str] = Counter()
    for name, videos in matches.items():
        if len(videos) > 1:
            raise InputError(f"{label}: the id {name} is ambiguous; it could mean {some(videos)}. Write it in full.")
        counts[videos[0] if videos else name] += len(predictions[name].captions)
    if repeated := [video for video, count in counts.items() if count > 1]:
        raise InputError(
            f"{label}: more than one prediction for {some(repeated)}. "
            "Keep one for each video, and give the predictions before the references."
        )


def _unpredicted(references: dict[str, ClipEntry], predicted: dict[str, str]) -> list[str]:
    """The videos that lack a prediction. Where the references have splits, only those with predictions count."""

    def splits(entry: ClipEntry) -> frozenset[str | None]:
        return frozenset(entry.splits or entry.file_splits)

    predicted_splits = {splits(references[video]) for video in predicted}
    return [
        video for video, entry in references.items() if video not in predicted and splits(entry) in predicted_splits
    ]


def _second_system_notes(predictions: Path, references: Sequence[Path], settings: DataSettings) -> list[str]:
    """Warnings about files of references that look like a second system's predictions.

    Such a file has one caption a clip, for clips that the other files also have.
    """
    suspects = _files_with_one_caption_a_clip(references, settings)
    other_files = [path for path in references if path not in suspects]
    if not other_files and len(suspects) > 1:  # each person's captions may have a file, so this is less sure
        first, *others = suspects.values()
        if not any(_share_a_clip(first, other) for other in others):
            return []
        return ["Each file of references has one caption a clip. If one is a second system's, use `reelcap compare`."]
    other_entries: dict[str, ClipEntry] = {}
    if suspects and other_files:
        with suppress(InputError):  # they may be only lists of ids
            other_entries = read_annotations(other_files, settings).entries
    return [
        f"{path} looks like a second system's predictions, and was taken for references. To compare the two, run: "
        f"reelcap compare {predictions} {path} --references {' '.join(map(str, other_files)) or 'FILE'}"
        for path, entries in suspects.items()
        if not other_files or _share_a_clip(entries, other_entries)
    ]


def _files_with_one_caption_a_clip(paths: Sequence[Path], settings: DataSettings) -> dict[Path, dict[str, ClipEntry]]:
    """The entries of each such file. A lone file is looked at only if its name says "predictions"."""
    files = {}
    for path in paths:
        if len(paths) > 1 or "predictions" in path.stem:
            with suppress(InputError):
                entries = read_annotations([path], DataSettings(spans=settings.spans)).entries
                if all(len(entry.captions) == 1 for entry in entries.values()):
                    files[path] = entries
    return files


def _share_a_clip(first: dict[str, ClipEntry], second: dict[str, ClipEntry]) -> bool:
    return any(match_ids(names_of(first), names_of(second)).values())
