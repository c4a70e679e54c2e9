"""A sweep's trials, summed up by row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, stdev

from reelcap.pipeline.features.copies import copies_note
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.metrics.bootstrap import paired_intervals
from reelcap.pipeline.metrics.scoring import Scores, said_once
from reelcap.pipeline.model_folder.card import seeded_note
from reelcap.pipeline.runs.sweep.definition import Sweep
from reelcap.pipeline.settings.keys import flatten, has_rule
from reelcap.pipeline.settings.loading import PRESETS, load_settings, names_in
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.settings.rules import Rule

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
    warnings: list[str] = field(default_factory=list)
    """Those of the notes that are for whoever ran the sweep, and not for the reader of a paper."""


def summarise(
    sweep: Sweep,
    settings: Mapping[str, Settings],
    corpora: Mapping[str, Corpus],
    scores: Mapping[str, Sequence[Scores]],
    overrides: Sequence[str] = (),
    copies: Mapping[str, str] | None = None,
) -> Summary:
    """All by row; `scores` has one for each seed. `copies` are the scored clips that repeat training clips."""
    baseline, corpus = scores[sweep.baseline], corpora[sweep.baseline]
    metrics = [metric for metric in METRICS if metric in baseline[0].values]

    def gain(name: str) -> tuple[float, float, float]:
        ours, theirs = (
            [{video: {"CIDEr": one["CIDEr"]} for video, one in trial.per_video.items()} for trial in trials]
            for trials in (scores[name], baseline)
        )
        same_models = replace(settings[name], search=settings[sweep.baseline].search) == settings[sweep.baseline]
        return paired_intervals(ours, theirs, same_models)["CIDEr"]

    rows = [
        Row(
            name,
            {metric: [trial.values[metric] for trial in trials] for metric in metrics},
            None if name == sweep.baseline else gain(name),
            published(sweep, name, settings[name], corpora[name]),
        )
        for name, trials in scores.items()
    ]
    counts = corpus.counts[sweep.split]
    videos = counts.scored if counts.scored == counts.expected else f"only {counts.scored} of {counts.expected}"
    seeds, several = ", ".join(map(str, sweep.seeds)), len(sweep.seeds) > 1
    notes = [
        f"Scores on {videos} {sweep.split} videos: "
        + (f"mean and standard deviation over the seeds {seeds}." if several else f"one seed ({seeds})."),
        f"The gain is over {sweep.baseline}. Its 95% interval covers the choice of videos"
        + (" and of seeds." if several else ". It leaves out the variation between seeds, which is often larger."),
        f"The preset is {Path(sweep.preset).stem}, with "
        + (f"the overrides {', '.join(overrides)}." if overrides else "no overrides."),
        *seeded_note(list(dict.fromkeys(identity for one in corpora.values() for identity in one.identities))),
    ]
    if any(row.paper for row in rows):
        notes.append("The paper's figures are in brackets.")
    elif sweep.paper:
        unlike = _unlike_the_paper(sweep, sweep.baseline, settings[sweep.baseline], corpus)
        notes.append(
            f"The paper's figures are not shown, since this differs from it in {', '.join(unlike) or 'its rows'}."
        )
    told = [*(one.notes for one in corpora.values()), *(trial.notes for trials in scores.values() for trial in trials)]
    told += [[copies_note(sweep.split, copies, counts.scored)]] if copies else []
    warnings = said_once(note for some in told for note in some)
    return Summary(sweep.title, sweep.curve, metrics, rows, notes + warnings, warnings)


def published(sweep: Sweep, row: str, settings: Settings, corpus: Corpus) -> dict[str, float]:
    """The paper's figures for a row, if ours are of the same videos, features and settings."""
    figures = sweep.paper.get(corpus.standard or "", {}).get(row, {})
    return figures if figures and not _unlike_the_paper(sweep, row, settings, corpus) else {}


def _unlike_the_paper(sweep: Sweep, row: str, settings: Settings, corpus: Corpus) -> list[str]:
    preset = f"{settings.model}-{corpus.standard}"
    whole = all(counts.scored == counts.expected for counts in corpus.counts.values())
    if sweep.split != "test" or preset not in names_in(PRESETS) or not whole:
        return ["its videos"]
    ours, papers = _method(settings), _method(load_settings(preset, sweep.rows[row]))
    unlike = [key for key in {**ours, **papers} if ours.get(key) != papers.get(key)]
    if any(identity.seeded or identity.imported for identity in corpus.identities):
        unlike.append("its features")
    if settings.inputs.category and not all(clip.category for clips in corpus.clips.values() for clip in clips):
        unlike.append("the videos' categories")
    return unlike


def _method(settings: Settings) -> dict[str, object]:
    values = flatten(settings.effective().as_tables())
    return {key: value for key, value in values if not has_rule(key, Rule.NOT_METHOD)}
