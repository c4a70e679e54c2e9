"""Two systems' captions of the same clips, scored side by side. Each is a run's folder or any predictions."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelcap.data.checksums import RECORD_ERRORS
from reelcap.data.errors import InputError
from reelcap.data.ids import counted_note
from reelcap.data.settings import DataSettings
from reelcap.pipeline.metrics.bootstrap import Difference, paired_intervals
from reelcap.pipeline.metrics.score_files import Captions, Matched, read_matched
from reelcap.pipeline.metrics.scoring import Scores, score_splits
from reelcap.pipeline.model_folder.remote_run import local_run
from reelcap.pipeline.progress import Update, unshown

SIDES = ("a", "b")


@dataclass(frozen=True)
class Comparison:
    names: dict[str, str]
    """By side, "a" or "b": the path of its predictions, or a letter if they are a mapping."""
    captions: dict[str, dict[str, str]]
    """By side and clip."""
    scores: dict[str, Scores]
    """By side."""
    references: dict[str, list[str]]
    differences: dict[str, Difference]
    """By metric, b - a."""
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        return {
            metric: {side: self.scores[side].values[metric] for side in SIDES} | {"interval": [low, high]}
            for metric, (_, low, high) in self.differences.items()
        }

    def verdict(self, metric: str) -> str:
        """Which system the metric's interval favours, in words."""
        if self.differences[metric].low > 0:
            return "B is better"
        if self.differences[metric].high < 0:
            return "A is better"
        return "could be chance"


def compare(
    a: Captions, b: Captions, references: Captions, meteor: bool, settings: DataSettings, update: Update = unshown
) -> Comparison:
    """Score two systems on the clips that both predicted, so that CIDEr weighs words in one way."""
    sources = {"a": a, "b": b}
    names = {side: str(source) if isinstance(source, str | Path) else side.upper() for side, source in sources.items()}
    sources = {side: local_run(source) for side, source in sources.items()}
    runs = {}
    for side, source in sources.items():
        if isinstance(source, str | Path) and _is_run(Path(source)):
            runs[side] = Path(source)
            sources[side] = runs[side] / "predictions.json"
    read = read_matched(list(sources.values()), references, settings)
    systems = dict(zip(SIDES, read.systems, strict=True))
    common = [video for video in systems["a"].captions if video in systems["b"].captions]
    if not common:
        raise InputError(f"{names['a']} and {names['b']} have no clip in common. Give predictions for the same split.")
    notes = list(read.notes)
    for side in SIDES:
        notes += _side_notes(side, systems[side], runs.get(side), common)

    captions = {side: {video: systems[side].captions[video] for video in common} for side in SIDES}
    sets = {side: (captions[side], read.references) for side in SIDES}
    scores = score_splits(sets, meteor, language=settings.language, update=update)
    differences = paired_intervals([scores["b"].per_video], [scores["a"].per_video])
    # What this scoring says of both sides need not be repeated from either run, after its "A: " or "B: ".
    scoring_notes = scores["a"].notes
    notes = [note for note in notes if note.partition(": ")[2] not in scoring_notes] + scoring_notes
    common_references = {video: read.references[video] for video in common}
    return Comparison(names, captions, scores, common_references, differences, notes)


def _side_notes(side: str, system: Matched, run: Path | None, common: list[str]) -> list[str]:
    """What should be said of one side: its own notes and its run's, and the clips that the other side lacks."""
    notes = system.notes + _run_notes(run) if run else system.notes
    alone = sorted(system.captions.keys() - set(common))
    labelled = [f"{side.upper()}: {note}" for note in notes]
    return labelled + counted_note(f"Clips that only {side.upper()} predicted, left out", alone)


def _is_run(path: Path) -> bool:
    """Whether `path` is a run's folder with predictions. A folder that is no run's may hold a caption file a video."""
    if (path / "predictions.json").is_file():
        return True
    if several := sorted(path.glob("*/predictions.json")):
        raise InputError(f"{path}: holds several runs. Choose {' or '.join(str(file.parent) for file in several[:3])}.")
    if (path / "config.toml").is_file():
        raise InputError(f"{path}: has no predictions.json. `reelcap evaluate {path}` makes one.")
    return False


def _run_notes(run: Path) -> list[str]:
    """What the run said of its own scores, such as that its weights were not real ones."""
    path = run / "metrics.json"
    try:
        return list(map(str, json.loads(path.read_bytes())["notes"]))
    except FileNotFoundError:
        return []
    except RECORD_ERRORS:
        raise InputError(f"{path}: damaged. Give the run's predictions.json instead.") from None
