"""A flow over settings and seeds. Trials share whatever stages they have in common, so it also resumes."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from data.errors import InputError
from data.settings import with_fields
from flows import tasks
from flows.chains import check_dataset, extract_features, require_downloads, run_stage, train_models, training_corpora
from flows.display import artifacts
from flows.parameters import (
    OR_A_PATH,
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
    out_folder,
)
from flows.server.caching import cached
from flows.server.decorators import flow
from pipeline.cache.files import COPIES, HISTORY, SCORES
from pipeline.cache.folders import cache_folder
from pipeline.cache.sealed import read
from pipeline.downloads import Request
from pipeline.metrics.scoring import Scores
from pipeline.plugins import load_plugins
from pipeline.runs.folder import claimed, run_identity
from pipeline.runs.model_settings import with_start_revisions
from pipeline.sweep.definition import load_sweep
from pipeline.sweep.outputs import OUTPUTS, write_outputs
from pipeline.sweep.summary import Summary, summarise
from pipeline.sweep.tables import cells


@flow(name="sweep")
def sweep(
    sweep: Annotated[
        str, OR_A_PATH, Field(description="A ready sweep, such as sbat-table or tdam-lambda, or a TOML file's path.")
    ],
    captions: Captions,
    videos: Videos = None,
    out: Out = None,
    preset: Annotated[
        str | None, OR_A_PATH, Field(description="The preset that the rows change, if not the sweep's own.")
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
    definition, out, cache = load_sweep(sweep, preset, seeds), out_folder(out), cache_folder(cache)
    overrides = with_fields(overrides, video_field, caption_field)
    rows = with_start_revisions(definition.settings(overrides))
    request = Request(
        definition.preset, overrides, lambda more: definition.settings([*overrides, *more]), definition.rows
    )
    models = list(rows.values())
    dataset = check_dataset(captions, videos, rows, cache)
    if not any(clip.captions for clip in dataset.value.split(definition.split)):
        raise InputError(f"This sweep is scored on the {definition.split} split, which has no captions.")
    with claimed(out, run_identity(rows, dataset.value) | {"split": definition.split}, OUTPUTS, overwrite):
        require_downloads(dataset.value, rows, request, cache, redo)
        extraction = extract_features(dataset, models, cache, redo)
        corpora = training_corpora(dataset, extraction, rows, cache)

        trials = {f"{row}, seed {seed}": (row, seed) for seed in definition.seeds for row in rows}
        settings = {trial: replace(rows[row], seed=seed) for trial, (row, seed) in trials.items()}
        trained = train_models(settings, {trial: corpora[row] for trial, (row, _) in trials.items()}, cache, redo)
        calls = [
            cached(
                tasks.predict,
                f"predict {trial}",
                cache,
                settings=settings[trial],
                corpus=corpora[row],
                model=trained[trial][-1],
                splits=[definition.split],
            )
            for trial, (row, _) in trials.items()
        ]
        predictions = run_stage("predict", calls, models[0].machine, redo)
        score = cached(tasks.score_trials, "score", cache, corpus=corpora[definition.baseline], predictions=predictions)
        (scored,) = run_stage("score", [score], None, redo)

        scores: dict[str, list[Scores]] = {row: [] for row in rows}
        for (row, _), record in zip(trials.values(), read(scored.value, SCORES).values(), strict=True):
            scores[row].append(Scores(**record))
        by_row, copies = {row: corpus.value for row, corpus in corpora.items()}, read(scored.value, COPIES)
        summary = summarise(definition, rows, by_row, scores, overrides, copies.get(definition.split))
        write_outputs(summary, {trial: read(phases[-1].value, HISTORY) for trial, phases in trained.items()}, out)
        header, *lines = cells(summary)
        artifacts.show_table("sweep-table", summary.title, header, lines, [*summary.notes, f"The files are in {out}"])
        artifacts.show_picture("sweep-plot", summary.title, (out / "plot.png").read_bytes(), "image/png")
        return summary
