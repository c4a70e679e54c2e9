"""A flow over settings and seeds. Trials share whatever stages they have in common, so it also resumes."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

from pydantic import Field

from reelcap.data.addresses import Location
from reelcap.data.datasets.dataset import Dataset
from reelcap.data.datasets.share import Share
from reelcap.data.errors import InputError
from reelcap.data.settings import with_fields
from reelcap.flows.chains import ByModel, Corpora, Stages
from reelcap.flows.display import artifacts
from reelcap.flows.display.run_log import to_run_log
from reelcap.flows.execution.handles import Handle
from reelcap.flows.parameters import (
    ACCEPT_PATH,
    Cache,
    CaptionField,
    Captions,
    Out,
    Overrides,
    Overwrite,
    Plugins,
    Redo,
    RemoteCacheAddress,
    Shard,
    VideoField,
    Videos,
    name_or_file,
    out_location,
)
from reelcap.flows.server.decorators import flow
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.metrics.scoring import Scores
from reelcap.pipeline.model_folder.remote_run import with_starts
from reelcap.pipeline.runs.folder import run_identity
from reelcap.pipeline.runs.remote_folder import claimed_anywhere
from reelcap.pipeline.runs.stages import train_stage
from reelcap.pipeline.runs.sweep.definition import SWEEPS, load_sweep
from reelcap.pipeline.runs.sweep.outputs import PLOT, output_names, sweep_files
from reelcap.pipeline.runs.sweep.shared_clips import on_shared_clips
from reelcap.pipeline.runs.sweep.summary import Summary, summarise
from reelcap.pipeline.runs.sweep.tables import cells
from reelcap.pipeline.settings.plugins import load_plugins
from reelcap.pipeline.storage.folders import COPIES, HISTORY, SCORES, cache_folder
from reelcap.pipeline.storage.sealed import read
from reelcap.pipeline.weights.unavailable import Invocation


class _Trial(NamedTuple):
    """One row of the sweep's table, with one seed."""

    row: str
    seed: int


@dataclass(frozen=True)
class SweepShare:
    """What one job of a sweep did: the names of its trials, and why any of them failed."""

    trials: list[str]
    failed: dict[str, str]


@flow(name="sweep")
def sweep(
    sweep: Annotated[
        str, ACCEPT_PATH, name_or_file("Sweep", SWEEPS), Field(description="A ready sweep, or a TOML file's path.")
    ],
    captions: Captions,
    videos: Videos = None,
    out: Out = None,
    preset: Annotated[
        str | None, ACCEPT_PATH, Field(description="The preset that the rows change, if not the sweep's own.")
    ] = None,
    seeds: Annotated[list[int] | None, Field(description="The seeds, if not the sweep's own.")] = None,
    overrides: Overrides = None,
    cache: Cache = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
    redo: Redo = None,
    video_field: VideoField = None,
    caption_field: CaptionField = None,
    shard: Shard = None,
    remote_cache: RemoteCacheAddress = None,
) -> Summary | SweepShare:
    """Train and score every row of a table with every seed, and write the table, its plot and the best settings.

    With `shard`, it leaves its share of the trials in the cache, and writes nothing to `out`.
    """
    share = Share.named(shard)
    load_plugins(plugins or (), afresh=bool(redo))
    definition = load_sweep(sweep, preset, seeds)
    out = out_location(out)
    cache = cache_folder(cache)
    overrides = with_fields(overrides, video_field, caption_field)
    rows = with_starts(definition.settings(overrides), cache)
    invocation = Invocation(
        definition.preset, overrides, lambda more: definition.settings([*overrides, *more]), definition.rows
    )
    trials = {f"{row}, seed {seed}": _Trial(row, seed) for seed in definition.seeds for row in rows}
    by_row = Stages.of(rows, cache, redo, remote_cache)  # up to training, a row's seeds share everything
    trial_settings = {name: replace(rows[trial.row], seed=trial.seed) for name, trial in trials.items()}
    failed: dict[str, str] = {}
    by_trial = replace(by_row, recipe=trial_settings, failed=failed)

    dataset = by_row.check_dataset(captions, videos)
    if not any(clip.captions for clip in dataset.value.split(definition.split)):
        raise InputError(f"This sweep is scored on the {definition.split} split, which has no captions.")
    if shard:
        corpora = _of_trials(trials, _row_corpora(by_row, dataset, invocation))
        own = _share_of(by_trial, corpora, share)
        models, _ = _predict(own, corpora, definition.split)
        own.track(corpora, models)
        return SweepShare(list(own.recipe), failed)

    outputs = output_names(definition.split)
    identity = run_identity(rows, dataset.value) | {"split": definition.split}
    with claimed_anywhere(out, identity, outputs, overwrite, cache) as folder:
        row_corpora = _row_corpora(by_row, dataset, invocation)
        corpora = _of_trials(trials, row_corpora)
        clips = on_shared_clips({row: corpus.value for row, corpus in row_corpora.items()}, definition.split)
        models, predictions = _predict(by_trial, corpora, definition.split)
        scored = replace(row_corpora[definition.baseline], value=clips[definition.baseline])
        scores, copies = _score(by_trial, scored, predictions, definition.split)

        row_scores, row_failures = _by_row(trials, scores, failed)
        summary = summarise(definition, rows, clips, row_scores, overrides, copies, row_failures)
        histories: dict[str, object] = {name: read(model.value, HISTORY) for name, model in models.items()}
        files = sweep_files(summary, rows, definition.seeds[0], histories)
        for name, content in files.items():
            folder.write(folder.path / name, content)
        folder.remove(folder.path / name for name in outputs if name not in files)
        _show(summary, files.get(PLOT), out)
    by_trial.track(corpora, models, {name: {definition.split: trial.values} for name, trial in scores.items()})
    return summary


def _row_corpora(stages: Stages, dataset: Handle[Dataset], invocation: Invocation) -> Corpora:
    """Extract the features that the rows lack, and give each row's corpus."""
    stages.download(dataset.value, invocation)
    plan = stages.plan(dataset)
    features = stages.extract(plan)
    return stages.join(dataset, features)


def _of_trials(trials: dict[str, _Trial], row_corpora: Corpora) -> Corpora:
    """Each trial's corpus, which is that of its row."""
    return {name: row_corpora[trial.row] for name, trial in trials.items()}


def _share_of(stages: Stages, corpora: Corpora, share: Share) -> Stages:
    """The stages of one job's trials. Trials that train the same model go to the same job."""
    by_training = defaultdict(list)
    for name, settings in stages.recipe.items():
        by_training[train_stage(settings, corpora[name].value, stages.cache).folder].append(name)
    names = [name for together in share.dealt(list(by_training.values())) for name in together]
    return replace(stages, recipe={name: stages.recipe[name] for name in names})


def _predict(stages: Stages, corpora: Corpora, split: str) -> tuple[ByModel, ByModel]:
    """Train each trial, and caption a split with it. Gives the models and their predictions."""
    if not stages.recipe:  # there are more jobs than trials
        return {}, {}
    trained = stages.train(corpora)
    models = stages.step2(corpora, trained)
    return models, stages.predict(corpora, models, [split])


def _score(
    stages: Stages, corpus: Handle[Corpus], predictions: ByModel, split: str
) -> tuple[dict[str, Scores], dict[str, str]]:
    """The scores of each trial that has predictions, and the scored clips that are copies of training's."""
    if not predictions:
        return {}, {}
    scored = stages.score_trials(corpus, predictions)
    scores = [Scores(**record) for record in read(scored, SCORES).values()]
    return dict(zip(predictions, scores, strict=True)), read(scored, COPIES).get(split, {})


def _by_row(
    trials: dict[str, _Trial], scores: dict[str, Scores], failed: dict[str, str]
) -> tuple[dict[str, list[Scores]], dict[str, str]]:
    """The scores of each row whose trials all finished, and the reason of each other row's first failure."""
    reasons: dict[str, str] = {}
    for name, trial in trials.items():
        if name in failed:
            reasons.setdefault(trial.row, f"with seed {trial.seed}: {failed[name]}")
    row_scores: dict[str, list[Scores]] = {}
    for name, trial in trials.items():
        if trial.row not in reasons:
            row_scores.setdefault(trial.row, []).append(scores[name])
    return row_scores, reasons


def _show(summary: Summary, plot: bytes | None, out: Location) -> None:
    """Show a sweep's table and its plot in the UI, and write each row to the run's log."""
    header, *lines = cells(summary)
    artifacts.show_table("sweep-table", summary.title, header, lines, [*summary.notes, f"The files are in {out}"])
    if plot:
        artifacts.show_picture("sweep-plot", summary.title, plot, "image/png")
    for row, *values in lines:
        figures = ", ".join(f"{column} {value}" for column, value in zip(header[1:], values, strict=True) if value)
        to_run_log(f"{row}: {figures}.")
    to_run_log(f"The results are in {out}")
