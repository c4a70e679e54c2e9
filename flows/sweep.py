"""A flow over settings and seeds. Trials share whatever stages they have in common, so it also resumes."""

from dataclasses import replace
from typing import Annotated

from prefect import flow
from pydantic import Field

from flows import tasks
from flows.chains import extract_features, join_features, require_vectors, train_models
from flows.display import artifacts
from flows.execution.handles import call
from flows.execution.parallel import run_all
from flows.parameters import Cache, Captions, Out, Overrides, Overwrite, Videos, out_folder
from flows.server.caching import in_cache
from pipeline.cache.files import HISTORY, SCORES
from pipeline.cache.folders import cache_folder
from pipeline.cache.sealed import read
from pipeline.metrics.scoring import Scores
from pipeline.runs.folder import claimed, run_identity
from pipeline.sweep.definition import load_sweep
from pipeline.sweep.outputs import OUTPUTS, write_outputs
from pipeline.sweep.summary import Summary, summarise
from pipeline.sweep.tables import cells


@flow(name="sweep")
def sweep(
    sweep: Annotated[
        str, Field(description="A ready sweep, such as sbat-table or tdam-lambda, or a TOML file's path.")
    ],
    captions: Captions,
    videos: Videos = None,
    out: Out = None,
    preset: Annotated[str | None, Field(description="The preset that the rows change, if not the sweep's own.")] = None,
    seeds: Annotated[list[int] | None, Field(description="The seeds, if not the sweep's own.")] = None,
    overrides: Overrides = None,
    cache: Cache = None,
    overwrite: Overwrite = False,
) -> Summary:
    """Train and score every row of a table with every seed, and write the table and its plot."""
    definition, out, cache = load_sweep(sweep, preset, seeds), out_folder(out), cache_folder(cache)
    rows = definition.settings(overrides or ())
    models = list(rows.values())
    dataset = tasks.check_dataset(captions, videos, cache, models[0].limit)
    with claimed(out, run_identity(rows, dataset) | {"split": definition.split}, OUTPUTS, overwrite):
        require_vectors(models, cache)
        extraction = extract_features(dataset, models, cache)
        corpora = {row: join_features(dataset, extraction, settings) for row, settings in rows.items()}

        trials = {f"{row}, seed {seed}": (row, seed) for seed in definition.seeds for row in rows}
        settings = {trial: replace(rows[row], seed=seed) for trial, (row, seed) in trials.items()}
        trained = train_models(settings, {trial: corpora[row] for trial, (row, _) in trials.items()}, cache)
        calls = [
            (
                in_cache(tasks.predict, cache, f"predict {trial}"),
                {"settings": settings[trial], "corpus": corpora[row], "model": trained[trial][-1]}
                | {"splits": [definition.split], "cache": cache},
            )
            for trial, (row, _) in trials.items()
        ]
        predictions = run_all(calls, models[0].machine)
        score = in_cache(tasks.score_trials, cache, "score")
        scored = call(score, corpus=corpora[definition.baseline], predictions=predictions, cache=cache)

        scores: dict[str, list[Scores]] = {row: [] for row in rows}
        for (row, _), record in zip(trials.values(), read(scored, SCORES).values(), strict=True):
            scores[row].append(Scores(**record))
        summary = summarise(definition, rows, corpora, scores)
        write_outputs(summary, {trial: read(steps[-1], HISTORY) for trial, steps in trained.items()}, out)
        header, *lines = cells(summary)
        artifacts.show_table("sweep-table", summary.title, header, lines, [*summary.notes, f"The files are in {out}"])
        artifacts.show_picture("sweep-plot", summary.title, out / "plot.png")
        return summary
