"""A sweep's trials, summed up by row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from pipeline.captioning.card import seeded_note
from pipeline.corpus import Corpus
from pipeline.load_settings import PRESETS, load_settings, names_in
from pipeline.metrics.bootstrap import paired_interval
from pipeline.metrics.scoring import Scores
from pipeline.settings.records import Settings
from pipeline.sweep.definition import Sweep

METRICS = ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr")


@dataclass(frozen=True)
class Row:
    name: str
    scores: dict[str, list[float]]
    """By metric, one for each seed."""
    gain: tuple[float, float, float] | None
    """CIDEr over the baseline row, and its 95% interval."""
    paper: dict[str, float]

    def mean(self, metric: str) -> float:
        return fmean(self.scores[metric])

    def spread(self, metric: str) -> float | None:
        return stdev(self.scores[metric]) if len(self.scores[metric]) > 1 else None


@dataclass(frozen=True)
class Summary:
    title: str
    curve: str
    metrics: list[str]
    rows: list[Row]
    notes: list[str]


def summarise(
    sweep: Sweep,
    settings: Mapping[str, Settings],
    corpora: Mapping[str, Corpus],
    scores: Mapping[str, Sequence[Scores]],
) -> Summary:
    """All by row; `scores` has one for each seed."""
    baseline, corpus = scores[sweep.baseline], corpora[sweep.baseline]
    metrics = [metric for metric in METRICS if metric in baseline[0].values]
    rows = [
        Row(
            name,
            {metric: [trial.values[metric] for trial in trials] for metric in metrics},
            None
            if name == sweep.baseline
            else paired_interval([t.per_video for t in trials], [t.per_video for t in baseline], "CIDEr"),
            published(sweep, name, settings[name], corpora[name]),
        )
        for name, trials in scores.items()
    ]
    counts = corpus.counts[sweep.split]
    videos = counts.scored if counts.scored == counts.expected else f"only {counts.scored} of {counts.expected}"
    seeds = ", ".join(map(str, sweep.seeds))
    notes = [
        f"Scores on {videos} {sweep.split} videos: "
        + (f"mean and standard deviation over the seeds {seeds}." if len(sweep.seeds) > 1 else f"one seed ({seeds})."),
        f"The gain is over {sweep.baseline}, with a 95% paired bootstrap interval over videos.",
        *seeded_note(list(dict.fromkeys(identity for one in corpora.values() for identity in one.identities))),
        *dict.fromkeys(note for trials in scores.values() for trial in trials for note in trial.notes),
    ]
    if any(row.paper for row in rows):
        notes.append("The paper's figures are in brackets.")
    elif sweep.paper:
        notes.append("The paper's figures are not shown: they hold only for its whole split with its extractors.")
    return Summary(sweep.title, sweep.curve, metrics, rows, notes)


def published(sweep: Sweep, row: str, settings: Settings, corpus: Corpus) -> dict[str, float]:
    """The paper's figures for a row, if ours are of the same videos and the same features."""
    preset = f"{settings.model}-{corpus.standard}"
    if sweep.split != "test" or preset not in names_in(PRESETS):
        return {}
    paper = load_settings(preset, sweep.rows[row])
    whole = all(counts.scored == counts.expected for counts in corpus.counts.values())
    real = not any(identity.seeded or identity.imported for identity in corpus.identities)
    same = (settings.extractors, settings.steps) == (paper.extractors, paper.steps)
    return sweep.paper.get(corpus.standard or "", {}).get(row, {}) if whole and real and same else {}
