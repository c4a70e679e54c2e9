"""Score a file of predictions against caption files, whose ids may be spelled in another way."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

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


def score_files(predictions: Path, references: Sequence[Path], meteor: bool = True) -> FileScores:
    guesses = read_annotations([predictions]).entries
    truths = {video: entry for video, entry in read_annotations(references).entries.items() if any(entry.captions)}
    matches = match_ids(names_of(guesses), names_of(truths))
    _refuse_doubts(predictions, guesses, matches)
    captions = {videos[0]: guesses[name].captions[0] for name, videos in matches.items() if videos}
    if not captions:
        raise InputError(
            f"{predictions}: none of its ids ({some(guesses)}) is among the references' ({some(truths)}). "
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


def _refuse_doubts(path: Path, guesses: dict[str, Entry], matches: dict[str, list[str]]) -> None:
    for name, videos in matches.items():
        if len(videos) > 1:
            raise InputError(f"{path}: the id {name} is ambiguous; it could mean {some(videos)}. Write it in full.")
    counts: Counter[str] = Counter()
    for name, videos in matches.items():
        counts[videos[0] if videos else name] += len(guesses[name].captions)
    if repeated := [video for video, count in counts.items() if count > 1]:
        raise InputError(
            f"{path}: more than one prediction for {some(repeated)}. "
            "Keep one for each video, and give the predictions before the references."
        )


def _missing(truths: dict[str, Entry], predicted: dict[str, str]) -> list[str]:
    """Where the references have splits, only those that the predictions touch are expected."""

    def part(entry: Entry) -> frozenset[str | None]:
        return frozenset(entry.splits or entry.file_splits)

    touched = {part(truths[video]) for video in predicted}
    return [video for video, entry in truths.items() if video not in predicted and part(entry) in touched]
