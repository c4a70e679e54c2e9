"""A flow over settings and seeds. Trials share whatever stages they have in common, so it also resumes."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from reelcap.data.errors import InputError
from reelcap.data.settings import with_fields
from reelcap.flows.chains import (
    Stages,
)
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
from reelcap.pipeline.runs.sweep.definition import SWEEPS, load_sweep
from reelcap.pipeline.runs.sweep.outputs import OUTPUTS, sweep_files
from reelcap.pipeline.runs.sweep.summary import Summary, summarise
from reelcap.pipeline.runs.sweep.tables import cells
from reelcap.pipeline.settings.plugins import load_plugins
from reelcap.pipeline.storage.folders import COPIES, HISTORY, SCORES, cache_folder
from reelcap.pipeline.storage.sealed import read
from reelcap.pipeline.weights.unavailable import Invocation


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
    definition, out, cache = load_sweep(sweep, preset, seeds), out_folder(out), cache_folder(cache)
    overrides = with_fields(overrides, video_field, caption_field)
    rows = with_start_revisions(definition.settings(overrides))
    invocation = Invocation(
        definition.preset, overrides, lambda more: definition.settings([*overrides, *more]), definition.rows
    )
    stages = Stages(rows, cache, redo)
    dataset = stages.check_dataset(captions, videos)
    if not any(clip.captions for clip in dataset.value.split(definition.split)):
        raise InputError(f"This sweep is scored on the {definition.split} split, which has no captions.")
    with claimed(out, run_identity(rows, dataset.value) | {"split": definition.split}, OUTPUTS, overwrite) as folder:
        stages.download(dataset.value, invocation)
        by_row = stages.join(dataset, stages.extract(stages.plan(dataset)))
        trials = {f"{row}, seed {seed}": (row, seed) for seed in definition.seeds for row in rows}
        stages = Stages({trial: replace(rows[row], seed=seed) for trial, (row, seed) in trials.items()}, cache, redo)
        corpora = {trial: by_row[row] for trial, (row, _) in trials.items()}
        models = stages.step2(corpora, stages.train(corpora))
        predictions = stages.predict(corpora, models, [definition.split])
        scored = stages.score_trials(by_row[definition.baseline], predictions)

        scores: dict[str, list[Scores]] = {row: [] for row in rows}
        for (row, _), record in zip(trials.values(), read(scored, SCORES).values(), strict=True):
            scores[row].append(Scores(**record))
        clips, copies = {row: corpus.value for row, corpus in by_row.items()}, read(scored, COPIES)
        summary = summarise(definition, rows, clips, scores, overrides, copies.get(definition.split))
        histories: dict[str, object] = {trial: read(model.value, HISTORY) for trial, model in models.items()}
        for name, content in sweep_files(summary, histories).items():
            folder.write(out / name, content)
        header, *lines = cells(summary)
        artifacts.show_table("sweep-table", summary.title, header, lines, [*summary.notes, f"The files are in {out}"])
        artifacts.show_picture("sweep-plot", summary.title, (out / "plot.png").read_bytes(), "image/png")
        for line in lines:
            to_run_log(f"{line[0]}: {', '.join(map(' '.join, zip(header[1:], line[1:], strict=True)))}.")
        to_run_log(f"The results are in {out}")
        return summary
