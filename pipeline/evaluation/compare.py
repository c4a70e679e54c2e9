"""Two systems' captions of the same clips, scored side by side. Each is a run's folder or any predictions."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelcap.data.checksums import RECORD_ERRORS
from reelcap.data.errors import InputError
from reelcap.data.ids import counted_note
from reelcap.data.settings import DataSettings
from reelcap.pipeline.metrics.bootstrap import Difference, paired_intervals
from reelcap.pipeline.metrics.score_files import Captions, read_matched
from reelcap.pipeline.metrics.scoring import Scores, score_splits
from reelcap.pipeline.progress import Update, unshown

SIDES = ("a", "b")


@dataclass(frozen=True)
class Comparison:
    names: dict[str, str]
    """This and the next two are by side."""
    captions: dict[str, dict[str, str]]
    scores: dict[str, Scores]
    references: dict[str, list[str]]
    differences: dict[str, Difference]
    """Of b - a, by metric."""
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        return {
            metric: {side: self.scores[side].values[metric] for side in SIDES} | {"interval": [low, high]}
            for metric, (_, low, high) in self.differences.items()
        }

    def verdict(self, metric: str) -> str:
        _, low, high = self.differences[metric]
        return "B is better" if low > 0 else "A is better" if high < 0 else "could be chance"


def compare(
    a: Captions, b: Captions, references: Captions, meteor: bool, settings: DataSettings, update: Update = unshown
) -> Comparison:
    """Both are scored on the clips that both predicted, so that CIDEr weighs words in one way."""
    given = dict(zip(SIDES, (a, b), strict=True))
    names = {side: str(one) if isinstance(one, str | Path) else side.upper() for side, one in given.items()}
    runs = {side: Path(one) for side, one in given.items() if isinstance(one, str | Path) and _is_run(Path(one))}
    matched, truths, notes = read_matched(
        [runs[side] / "predictions.json" if side in runs else given[side] for side in SIDES], references, settings
    )
    common = [video for video in matched[0].captions if video in matched[1].captions]
    if not common:
        raise InputError(f"{names['a']} and {names['b']} have no clip in common. Give predictions for the same split.")
    for side, one in zip(SIDES, matched, strict=True):
        notes += [f"{side.upper()}: {note}" for note in [*one.notes, *(_run_notes(runs[side]) if side in runs else ())]]
        alone = sorted(one.captions.keys() - set(common))
        notes += counted_note(f"Clips that only {side.upper()} predicted, left out", alone)
    captions = {
        side: {video: one.captions[video] for video in common} for side, one in zip(SIDES, matched, strict=True)
    }
    sets = {side: (captions[side], truths) for side in SIDES}
    scores = score_splits(sets, meteor, language=settings.language, update=update)
    differences = paired_intervals([scores["b"].per_video], [scores["a"].per_video])
    told = scores["a"].notes
    notes = [note for note in notes if note.partition(": ")[2] not in told] + told
    return Comparison(names, captions, scores, {video: truths[video] for video in common}, differences, notes)


def _is_run(path: Path) -> bool:
    """Any other folder may hold a caption file for each video."""
    if (path / "predictions.json").is_file():
        return True
    if several := sorted(path.glob("*/predictions.json")):
        raise InputError(f"{path}: holds several runs. Choose {' or '.join(str(one.parent) for one in several[:3])}.")
    if (path / "config.toml").is_file():
        raise InputError(f"{path}: has no predictions.json. `reelcap evaluate {path}` makes one.")
    return False


def _run_notes(run: Path) -> list[str]:
    """What the run said of its own scores, such as that its weights were not real ones."""
    with suppress(FileNotFoundError):
        try:
            return list(map(str, json.loads((run / "metrics.json").read_bytes())["notes"]))
        except RECORD_ERRORS:
            raise InputError(f"{run / 'metrics.json'}: damaged. Give the run's predictions.json instead.") from None
    return []
