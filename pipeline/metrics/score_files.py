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
from reelcap.data.datasets.entries import Entry, names_of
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
        return (
            scores.values | counts | {"tokenizer": scores.tokenizer, "language": scores.language, "notes": scores.notes}
        )


Captions = OneOrMore | Mapping[Any, str | Sequence[str]]
"""Caption files, or each video's caption or captions by its id."""


@dataclass(frozen=True)
class Matched:
    """One system's predictions, by the references' ids."""

    captions: dict[str, str]
    missing: list[str]
    unknown: list[str]
    notes: list[str]


def score_files(
    predictions: Captions,
    references: Captions,
    meteor: bool = True,
    settings: DataSettings | None = None,
    update: Update = unshown,
) -> FileScores:
    """Fields that `settings` name are the references', and the predictions' too if those have them."""
    settings = settings or DataSettings()
    (matched,), truths, notes = read_matched([predictions], references, settings)
    scores = score(matched.captions, truths, meteor, language=settings.language, update=update)
    notes += matched.notes + scores.notes
    if not isinstance(predictions, Mapping) and not isinstance(references, Mapping):
        notes[:0] = second_system_notes(Path(listed(predictions)[0]), list(map(Path, listed(references))), settings)
    expected = len(matched.captions) + len(matched.missing)
    return FileScores(replace(scores, notes=notes), expected, matched.missing, matched.unknown)


def read_matched(
    systems: Sequence[Captions], references: Captions, settings: DataSettings
) -> tuple[list[Matched], dict[str, list[str]], list[str]]:
    """Each system's predictions, the references, and notes on the reading of those."""
    read = []
    for predictions in systems:
        try:
            read.append(_read(predictions, "The predictions", settings))
        except MissingFieldError:
            read.append(_read(predictions, "The predictions", DataSettings(spans=settings.spans)))
    _, truths, notes = _read(references, "The references", settings)
    truths = {video: entry for video, entry in truths.items() if any(entry.captions)}
    texts = {video: list(filter(None, entry.captions)) for video, entry in truths.items()}
    return [_match(*one, truths) for one in read], texts, notes


def _match(where: str, guesses: dict[str, Entry], notes: list[str], truths: dict[str, Entry]) -> Matched:
    guesses = {name: entry for name, entry in guesses.items() if entry.captions}
    matches = match_ids(names_of(guesses), names_of(truths))
    require_aligned(guesses, truths, matches)
    _refuse_doubts(where, guesses, matches)
    captions = {videos[0]: guesses[name].captions[0] for name, videos in matches.items() if videos}
    if not captions:
        raise InputError(
            f"{where}: none of its ids ({some(guesses)}) is among the references' ({some(truths)}). "
            "Give the references of the same videos; for MSVD, keep youtube_mapping.txt beside them."
            + " To score whole videos against references that have times, add --no-spans."
            * any(one.span for one in truths.values())
        )
    missing = _missing(truths, captions)
    unknown = [name for name, videos in matches.items() if not videos]
    expected = len(captions) + len(missing)
    if missing:
        notes.append(f"Scores cover {len(captions):,} of {expected:,} videos. Missing predictions: {some(missing)}.")
    notes += counted_note("Unknown videos, whose predictions are left out", unknown)
    notes += counted_note("Empty predictions, which score 0", [video for video in captions if not captions[video]])
    return Matched(captions, missing, unknown, notes)


def _read(captions: Captions, name: str, settings: DataSettings) -> tuple[str, dict[str, Entry], list[str]]:
    """What to call them in a message, each clip's, and notes on their reading."""
    if not isinstance(captions, Mapping):
        paths = listed(captions)
        if not all(isinstance(path, str | Path) for path in paths):
            raise InputError(f"{name} must be caption files, or a mapping from each video's id to its text.")
        read = read_annotations(list(map(Path, paths)), settings)
        return ", ".join(map(str, paths)), read.entries, read.notes
    entries: dict[str, Entry] = {}
    for video, given in captions.items():
        texts = list(given) if isinstance(given, list | tuple) else [given]
        if not texts or not all(isinstance(text, str) for text in texts):
            raise InputError(f"{name}: {video!r} has {given!r}, where a caption or a list of captions is needed.")
        entries.setdefault(str(video), Entry(str(video))).captions += [
            clean_caption(text, f"{name}, {video}") for text in texts
        ]
    return name, entries, []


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


def second_system_notes(predictions: Path, references: Sequence[Path], settings: DataSettings) -> list[str]:
    """Such a file has one caption a clip, for clips that the other files also have."""
    single: dict[Path, dict[str, Entry]] = {}
    for path in references if len(references) > 1 else [path for path in references if "predictions" in path.stem]:
        with suppress(InputError):
            entries = read_annotations([path], DataSettings(spans=settings.spans)).entries
            if all(len(entry.captions) == 1 for entry in entries.values()):
                single[path] = entries
    rest = [path for path in references if path not in single]
    if not rest and len(single) > 1:  # each person's captions may have a file, so this is less sure
        first, *others = single.values()
        if not any(_overlap(first, other) for other in others):
            return []
        return ["Each file of references has one caption a clip. If one is a second system's, use `reelcap compare`."]
    covered: dict[str, Entry] = {}
    with suppress(InputError):  # the rest may be only lists
        covered = read_annotations(rest, settings).entries if single and rest else {}
    return [
        f"{path} looks like a second system's predictions, and was taken for references. To compare the two, run: "
        f"reelcap compare {predictions} {path} --references {' '.join(map(str, rest)) or 'FILE'}"
        for path, entries in single.items()
        if not rest or _overlap(entries, covered)
    ]


def _overlap(ours: dict[str, Entry], theirs: dict[str, Entry]) -> bool:
    return any(match_ids(names_of(ours), names_of(theirs)).values())
