"""A sweep's trials, summed up by row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, stdev

from reelcap.pipeline.features.copies import copies_note
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.metrics.bootstrap import Difference, PerVideo, paired_intervals
from reelcap.pipeline.metrics.scoring import Scores, said_once
from reelcap.pipeline.model_folder.card import seeded_note
from reelcap.pipeline.runs.sweep.definition import Sweep
from reelcap.pipeline.settings.keys import flatten, has_rule
from reelcap.pipeline.settings.loading import PRESETS, load_settings, names_in
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.settings.rules import Rule

METRICS = ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr")


@dataclass(frozen=True)
class SweepRow:
    """The results of one row of a sweep, over its seeds."""

    name: str
    scores: dict[str, list[float]]
    """By metric, one for each seed."""
    gain: Difference | None
    """CIDEr over the baseline row, and its 95% interval. That row itself has None, and so has one that failed."""
    paper: dict[str, float]
    """The published figures by metric, if they can be compared with these."""
    settings: dict[str, object] = field(default_factory=dict, repr=False)
    """All its settings but the seed, by dotted key."""
    failed: str | None = None
    """The reason, if any of its seeds failed. It then has no scores, since those of the rest would flatter it."""

    def mean(self, metric: str) -> float:
        return fmean(self.scores[metric])

    def spread(self, metric: str) -> float | None:
        """The standard deviation over the seeds; None for one seed."""
        return stdev(self.scores[metric]) if len(self.scores[metric]) > 1 else None


@dataclass(frozen=True)
class Best:
    """The row with the highest mean CIDEr on validation."""

    name: str
    runner_up: str | None
    lead: Difference | None
    """CIDEr over the runner-up, and its 95% interval."""
    within_noise: list[str]
    """The other rows over which the interval of its lead includes 0, best first."""


@dataclass(frozen=True)
class Summary:
    title: str
    curve: str
    metrics: list[str]
    rows: list[SweepRow]
    notes: list[str]
    warnings: list[str] = field(default_factory=list)
    """The notes that are for whoever ran the sweep, and not for the reader of a paper."""
    best: Best | None = None
    """None on the test split, by which nothing may be chosen, and if every row failed."""


def summarise(
    sweep: Sweep,
    settings: Mapping[str, Settings],
    corpora: Mapping[str, Corpus],
    scores: Mapping[str, Sequence[Scores]],
    overrides: Sequence[str] = (),
    copies: Mapping[str, str] | None = None,
    failed: Mapping[str, str] | None = None,
) -> Summary:
    """The sweep's table, with its notes.

    The mappings are by row. A row is either in `scores`, with one for each seed, or in `failed`, with its reason.
    `copies` are the scored clips that repeat training's.
    """
    failed = failed or {}
    if sweep.baseline in failed and scores:
        sweep = replace(sweep, baseline=next(iter(scores)))
    corpus = corpora[sweep.baseline]
    metrics = [metric for metric in METRICS if scores and metric in scores[sweep.baseline][0].values]
    rows = []
    for name, row_settings in settings.items():
        values = {key: value for key, value in flatten(row_settings.as_tables()) if key != "seed"}
        if name in failed:
            rows.append(SweepRow(name, {}, None, {}, values, failed[name]))
            continue
        row_scores = {metric: [trial.values[metric] for trial in scores[name]] for metric in metrics}
        gain = None if name == sweep.baseline else _gain(name, sweep.baseline, settings, scores)
        rows.append(SweepRow(name, row_scores, gain, published(sweep, name, row_settings, corpora[name]), values))

    notes = _method_notes(sweep, corpus, overrides)
    identities = dict.fromkeys(identity for row_corpus in corpora.values() for identity in row_corpus.identities)
    notes += seeded_note(list(identities))
    if any(row.paper for row in rows):
        notes.append("The paper's figures are in brackets.")
    elif sweep.paper:
        differences = ", ".join(_unlike_the_paper(sweep, sweep.baseline, settings[sweep.baseline], corpus))
        notes.append(f"The paper's figures are not shown, since this differs from it in {differences or 'its rows'}.")
    best = _best(settings, scores) if sweep.split == "val" and scores else None
    if best:
        notes.append(_best_note(best, len(sweep.seeds)))

    warnings = [note for row_corpus in corpora.values() for note in row_corpus.notes]
    warnings += [note for trials in scores.values() for trial in trials for note in trial.notes]
    if copies:
        warnings.append(copies_note(sweep.split, copies, corpus.counts[sweep.split].scored))
    warnings += [f"The row {name} failed {reason}" for name, reason in failed.items()]
    warnings = said_once(warnings)
    return Summary(sweep.title, sweep.curve, metrics, rows, notes + warnings, warnings, best)


def _gain(
    row: str, baseline: str, settings: Mapping[str, Settings], scores: Mapping[str, Sequence[Scores]]
) -> Difference:
    """How far a row's CIDEr is above that of the row `baseline`."""

    def ciders(trial: Scores) -> PerVideo:
        return {video: {"CIDEr": figures["CIDEr"]} for video, figures in trial.per_video.items()}

    differs_only_in_search = replace(settings[row], search=settings[baseline].search) == settings[baseline]
    trials = list(map(ciders, scores[row]))
    baseline_trials = list(map(ciders, scores[baseline]))
    return paired_intervals(trials, baseline_trials, same_models=differs_only_in_search)["CIDEr"]


def _best(settings: Mapping[str, Settings], scores: Mapping[str, Sequence[Scores]]) -> Best:
    """The row with the highest mean CIDEr, or the first such, and its lead over those that are not the same run."""
    winner, *others = sorted(scores, key=lambda row: -fmean(trial.values["CIDEr"] for trial in scores[row]))
    rivals = [row for row in others if settings[row].effective() != settings[winner].effective()]
    if not rivals:
        return Best(winner, None, None, [])
    leads = {row: _gain(winner, row, settings, scores) for row in rivals}
    return Best(winner, rivals[0], leads[rivals[0]], [row for row, lead in leads.items() if lead.low <= 0])


def _best_note(best: Best, seed_count: int) -> str:
    """Which row won, and whether its lead is outside the noise."""
    if not best.lead:
        return f"The best row is {best.name}, and there is no other to compare it with."
    if best.within_noise:
        verdict = f"The lead is within the noise: {len(best.within_noise)} of the other rows may be as good."
    elif seed_count == 1:
        verdict = "The lead is outside the noise of the choice of videos, but other seeds may reverse it."
    else:
        verdict = "The lead is outside the noise, against every other row."
    lead = with_interval(best.lead)
    return f"The best row is {best.name}. Its lead in CIDEr is {lead} over the next, {best.runner_up}. {verdict}"


def with_interval(difference: Difference) -> str:
    """A difference as text, such as "+2.1 (-0.4 to +4.6)"."""
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(*difference)


def _method_notes(sweep: Sweep, corpus: Corpus, overrides: Sequence[str]) -> list[str]:
    """What the table's figures are: on which videos, over which seeds, and from which preset."""
    counts = corpus.counts[sweep.split]
    videos = counts.scored if counts.scored == counts.expected else f"only {counts.scored} of {counts.expected}"
    seeds = ", ".join(map(str, sweep.seeds))
    if len(sweep.seeds) > 1:
        figures = f"mean and standard deviation over the seeds {seeds}"
        covered = "the choice of videos and of seeds"
    else:
        figures = f"one seed ({seeds})"
        covered = "the choice of videos. It leaves out the variation between seeds, which is often larger"
    changes = f"the overrides {', '.join(overrides)}" if overrides else "no overrides"
    return [
        f"Scores on {videos} {sweep.split} videos: {figures}.",
        f"The gain is over {sweep.baseline}. Its 95% interval covers {covered}.",
        f"The preset is {Path(sweep.preset).stem}, with {changes}.",
    ]


def published(sweep: Sweep, row: str, settings: Settings, corpus: Corpus) -> dict[str, float]:
    """The paper's figures for a row, if the row's are of the same videos, features and settings."""
    figures = sweep.paper.get(corpus.standard or "", {}).get(row, {})
    return figures if figures and not _unlike_the_paper(sweep, row, settings, corpus) else {}


def _unlike_the_paper(sweep: Sweep, row: str, settings: Settings, corpus: Corpus) -> list[str]:
    """All in which a row differs from the paper's: keys of settings, or words such as "its videos"."""
    preset = f"{settings.model}-{corpus.standard}"
    is_whole = all(counts.scored == counts.expected for counts in corpus.counts.values())
    if sweep.split != "test" or preset not in names_in(PRESETS) or not is_whole:
        return ["its videos"]
    method = _method(settings)
    papers_method = _method(load_settings(preset, sweep.rows[row]))
    differences = [key for key in method | papers_method if method.get(key) != papers_method.get(key)]
    if any(identity.seeded or identity.imported for identity in corpus.identities):
        differences.append("its features")
    if settings.inputs.category and not all(clip.category for clips in corpus.clips.values() for clip in clips):
        differences.append("the videos' categories")
    return differences


def _method(settings: Settings) -> dict[str, object]:
    """The settings that make up a run's method, by dotted key."""
    values = flatten(settings.effective().as_tables())
    return {key: value for key, value in values if not has_rule(key, Rule.NOT_METHOD)}
