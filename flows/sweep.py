"""A flow over settings and seeds. Trials share whatever stages they have in common, so it also resumes."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from reelcap.data.errors import InputError
from reelcap.data.settings import with_fields
from reelcap.flows.chains import Corpora, Stages
from reelcap.flows.display import artifacts
from reelcap.flows.display.run_log import to_run_log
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
    VideoField,
    Videos,
    name_or_file,
    out_folder,
)
from reelcap.flows.server.decorators import flow
from reelcap.pipeline.metrics.scoring import Scores
from reelcap.pipeline.model_folder.settings import with_start_revisions
from reelcap.pipeline.runs.folder import claimed, run_identity
from reelcap.pipeline.runs.sweep.definition import SWEEPS, Sweep, load_sweep
from reelcap.pipeline.runs.sweep.outputs import OUTPUTS, sweep_files
from reelcap.pipeline.runs.sweep.summary import Summary, summarise
from reelcap.pipeline.runs.sweep.tables import cells
from reelcap.pipeline.settings.loading import Recipe
from reelcap.pipeline.settings.plugins import load_plugins
from reelcap.pipeline.storage.folders import COPIES, HISTORY, SCORES, cache_folder
from reelcap.pipeline.storage.sealed import Output, read
from reelcap.pipeline.weights.unavailable import Invocation


class _Trial(NamedTuple):
    """One row of the sweep's table, with one seed."""

    row: str
    seed: int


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
) -> Summary:
    """Train and score every row of a table with every seed, and write the table and its plot."""
    load_plugins(plugins or (), afresh=bool(redo))
    definition = load_sweep(sweep, preset, seeds)
    out = out_folder(out)
    cache = cache_folder(cache)
    overrides = with_fields(overrides, video_field, caption_field)
    rows = with_start_revisions(definition.settings(overrides))
    invocation = Invocation(
        definition.preset, overrides, lambda more: definition.settings([*overrides, *more]), definition.rows
    )
    trials = {f"{row}, seed {seed}": _Trial(row, seed) for seed in definition.seeds for row in rows}
    by_row = Stages(rows, cache, redo)  # up to training, a row's seeds share everything
    by_trial = Stages({name: replace(rows[trial.row], seed=trial.seed) for name, trial in trials.items()}, cache, redo)

    dataset = by_row.check_dataset(captions, videos)
    if not any(clip.captions for clip in dataset.value.split(definition.split)):
        raise InputError(f"This sweep is scored on the {definition.split} split, which has no captions.")
    with claimed(out, run_identity(rows, dataset.value) | {"split": definition.split}, OUTPUTS, overwrite) as folder:
        by_row.download(dataset.value, invocation)
        plan = by_row.plan(dataset)
        features = by_row.extract(plan)
        row_corpora = by_row.join(dataset, features)
        corpora = {name: row_corpora[trial.row] for name, trial in trials.items()}
        trained = by_trial.train(corpora)
        models = by_trial.step2(corpora, trained)
        predictions = by_trial.predict(corpora, models, [definition.split])
        scores = by_trial.score_trials(row_corpora[definition.baseline], predictions)

        summary = _summary(definition, rows, overrides, row_corpora, list(trials.values()), scores)
        histories: dict[str, object] = {name: read(model.value, HISTORY) for name, model in models.items()}
        for name, content in sweep_files(summary, histories).items():
            folder.write(out / name, content)
        _show(summary, out)
        return summary


def _summary(
    definition: Sweep, rows: Recipe, overrides: list[str], corpora: Corpora, trials: list[_Trial], scores: Output
) -> Summary:
    """Sum the trials' scores up by row. `scores` holds them in the order of `trials`."""
    row_scores: dict[str, list[Scores]] = {row: [] for row in rows}
    for trial, record in zip(trials, read(scores, SCORES).values(), strict=True):
        row_scores[trial.row].append(Scores(**record))
    clips = {row: corpus.value for row, corpus in corpora.items()}
    copies = read(scores, COPIES).get(definition.split)
    return summarise(definition, rows, clips, row_scores, overrides, copies)


def _show(summary: Summary, out: Path) -> None:
    """Show a sweep's table and its plot in the UI, and write each row to the run's log."""
    header, *lines = cells(summary)
    artifacts.show_table("sweep-table", summary.title, header, lines, [*summary.notes, f"The files are in {out}"])
    artifacts.show_picture("sweep-plot", summary.title, (out / "plot.png").read_bytes(), "image/png")
    for row, *values in lines:
        figures = ", ".join(f"{column} {value}" for column, value in zip(header[1:], values, strict=True))
        to_run_log(f"{row}: {figures}.")
    to_run_log(f"The results are in {out}")
