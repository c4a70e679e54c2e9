"""The flows from raw videos to a scored captioner, whole and in parts."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from reelcap.data.datasets.dataset import Dataset
from reelcap.data.errors import InputError
from reelcap.data.settings import with_fields
from reelcap.data.spans import WHOLE
from reelcap.data.video.files import list_folder, settled
from reelcap.flows.caption import caption_in_tasks
from reelcap.flows.chains import Extraction, Stages
from reelcap.flows.display.run_log import to_run_log
from reelcap.flows.execution.handles import Handle
from reelcap.flows.parameters import (
    Cache,
    CaptionField,
    Captions,
    Frames,
    ModelName,
    ModelServer,
    Out,
    Overrides,
    Overwrite,
    Plugins,
    Preset,
    Prompt,
    Redo,
    RunFolder,
    Settle,
    SomeCaptions,
    VideoField,
    VideoFolder,
    Videos,
    out_folder,
)
from reelcap.flows.server.decorators import flow
from reelcap.pipeline.captioning.backends.model import choose_model
from reelcap.pipeline.captioning.backends.settings import Choice, model_and_settings, require_run_alone
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import VideoCaptions
from reelcap.pipeline.evaluation.from_dataset import as_predictions, spans_by_file
from reelcap.pipeline.features.checked_dataset import fitted_dataset
from reelcap.pipeline.log import log
from reelcap.pipeline.model_folder.card import CONFIG, model_folders
from reelcap.pipeline.model_folder.identity import model_as_output
from reelcap.pipeline.model_folder.settings import is_untrained, run_recipe, with_start_revisions
from reelcap.pipeline.runs.folder import MODEL_OUTPUTS, SCORE_OUTPUTS, claimed, run_identity
from reelcap.pipeline.runs.publish import Results
from reelcap.pipeline.settings.loading import ONLY, load_recipe
from reelcap.pipeline.settings.plugins import load_plugins
from reelcap.pipeline.storage.folders import cache_folder
from reelcap.pipeline.storage.sealed import redoes, require_among
from reelcap.pipeline.weights.unavailable import Invocation


@flow(name="end-to-end")
def end_to_end(
    preset: Preset,
    captions: Captions,
    videos: Videos = None,
    out: Out = None,
    overrides: Overrides = None,
    cache: Cache = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
    redo: Redo = None,
    video_field: VideoField = None,
    caption_field: CaptionField = None,
) -> dict[str, Results]:
    """From raw videos and their captions to a trained captioner, its scores and a report."""
    load_plugins(plugins or (), afresh=bool(redo))
    overrides = with_fields(overrides, video_field, caption_field)
    stages = Stages(with_start_revisions(load_recipe(preset, overrides)), cache_folder(cache), redo)
    out = out_folder(out)

    dataset = stages.check_dataset(captions, videos)
    with _claimed(out, stages, dataset.value, MODEL_OUTPUTS + SCORE_OUTPUTS, overwrite):
        stages.download(dataset.value, _invocation(preset, overrides))
        plan = stages.plan(dataset)
        stages.estimate(dataset, plan, out)
        features = stages.extract(plan)
        corpora = stages.join(dataset, features)
        trained = stages.train(corpora)
        models = stages.step2(corpora, trained)
        stages.save(features, trained, models, out)
        predictions = stages.predict(corpora, models)
        scores = stages.score(corpora, predictions)
        return stages.report(corpora, models, predictions, scores, out, features, trained)


@flow(name="extract")
def extract(
    preset: Preset,
    videos: VideoFolder,
    overrides: Overrides = None,
    cache: Cache = None,
    settle_seconds: Settle = 0,
    plugins: Plugins = None,
    redo: Redo = None,
    captions: SomeCaptions = None,
    video_field: VideoField = None,
    caption_field: CaptionField = None,
) -> Extraction:
    """Store the features of every video in a folder that does not have them yet."""
    require_among(redo, "extract")
    load_plugins(plugins or (), afresh=bool(redo))
    overrides = with_fields(overrides, video_field, caption_field)
    stages = Stages(load_recipe(preset, overrides), cache_folder(cache), redo)
    wanted: Dataset | dict[str, Path]
    if captions:
        first = next(iter(stages.recipe.values()))
        wanted, _ = fitted_dataset(captions, videos, stages.cache, first.limit, first.data, settle_seconds)
        notes = wanted.notes
    else:
        listing = list_folder(videos)
        ids = {path: video for video, path in listing.videos.items()}
        whole, notes = settled(list(ids), settle_seconds)
        wanted, notes = {ids[path]: path for path in whole}, listing.notes() + notes
    for note in notes:
        log.warning(note)
    stages.download(wanted, _invocation(preset, overrides), "extract")
    return stages.extract(stages.plan(Handle(wanted) if isinstance(wanted, Dataset) else wanted))


@flow(name="train")
def train(
    preset: Preset,
    captions: Captions,
    videos: Videos = None,
    out: Out = None,
    overrides: Overrides = None,
    cache: Cache = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
    redo: Redo = None,
    video_field: VideoField = None,
    caption_field: CaptionField = None,
) -> Path:
    """Train a captioner and save it, without looking at the test split. Missing features are extracted first."""
    require_among(redo, "extract", "train", "step2")
    load_plugins(plugins or (), afresh=bool(redo))
    overrides = with_fields(overrides, video_field, caption_field)
    stages = Stages(with_start_revisions(load_recipe(preset, overrides)), cache_folder(cache), redo)
    out = out_folder(out)

    dataset = stages.check_dataset(captions, videos)
    with _claimed(out, stages, dataset.value, MODEL_OUTPUTS, overwrite):
        stages.download(dataset.value, _invocation(preset, overrides))
        plan = stages.plan(dataset)
        stages.estimate(dataset, plan, out, scored=False)
        features = stages.extract(plan)
        corpora = stages.join(dataset, features)
        trained = stages.train(corpora)
        stages.save(features, trained, stages.step2(corpora, trained), out)
    to_run_log(f"The model is in {out}")
    return out


@flow(name="evaluate")
def evaluate(
    run: RunFolder,
    captions: Captions,
    videos: Videos = None,
    out: Out = None,
    overrides: Overrides = None,
    cache: Cache = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
    redo: Redo = None,
    video_field: VideoField = None,
    caption_field: CaptionField = None,
    model: ModelName = None,
    server: ModelServer = None,
    prompt: Prompt = None,
    frames: Frames = None,
) -> dict[str, Results]:
    """Score a model on a dataset: its val and test splits, or all of it if it names no test split.

    Clips that the model was trained on are left out.
    """
    require_among(redo, "extract", "predict", "score")
    load_plugins(plugins or (), afresh=bool(redo))
    overrides = with_fields(overrides, video_field, caption_field)
    out, cache = out_folder(out), cache_folder(cache)
    choice = Choice(run, model, server, prompt or None, frames, overrides)
    if not run or is_untrained(run):
        return _evaluate_untrained(choice, captions, videos, out, cache, overwrite, redo)
    require_run_alone(choice)
    trained = model_folders(Path(run))
    stages = Stages(run_recipe(trained, overrides), cache, redo)

    dataset = stages.check_dataset(captions, videos, for_training=False, keep_splits=False)
    models = {name: Handle(model_as_output(folder, cache)) for name, folder in trained.items()}
    digests = {f"the model {name}".strip(): one.value.digest[:12] for name, one in models.items()}
    with _claimed(out, stages, dataset.value, SCORE_OUTPUTS, overwrite, **digests):
        stages.download(dataset.value, Invocation(str(run), overrides), "evaluate")
        features = stages.extract(stages.plan(dataset, trained))
        corpora = stages.join(dataset, features, trained)
        predictions = stages.predict(corpora, models)
        scores = stages.score(corpora, predictions)
        return stages.report(corpora, models, predictions, scores, out, features)


def _evaluate_untrained(
    choice: Choice, captions: list[Path], videos: Path | None, out: Path, cache: Path, overwrite: bool, redo: Redo
) -> dict[str, Results]:
    """It reads frames, which are not stored. So the clips are captioned as a library's are, and remembered too."""
    if not videos:
        raise InputError("A model without a run reads frames, so it needs the videos. Add --videos DIR.")
    before_download = Stages({ONLY: model_and_settings(choice)[1]}, cache)
    dataset = before_download.check_dataset(captions, videos, for_training=False, keep_splits=True).value
    model = choose_model(choice, cache)
    stages = Stages({ONLY: model.settings}, cache, redo)
    with _claimed(out, stages, dataset, SCORE_OUTPUTS, overwrite):
        start, spans, captioned = time.monotonic(), spans_by_file(dataset), list[VideoCaptions]()
        cut = {path: its for path, its in spans.items() if its != (WHOLE,)}
        request = CaptionRequest(model, redo=redoes(redo, "predict"), spans=cut)
        caption_in_tasks(request, list(spans), captioned.append)
        corpus, predicted = as_predictions(dataset, request, captioned)
        corpora = {ONLY: Handle(corpus)}
        predictions = {ONLY: Handle(replace(predicted, seconds=time.monotonic() - start))}
        return stages.report(corpora, {}, predictions, stages.score(corpora, predictions), out)


def _invocation(preset: str, overrides: Sequence[str]) -> Invocation:
    return Invocation(str(preset), overrides, lambda more: load_recipe(preset, [*overrides, *more]))


def _claimed(
    out: Path, stages: Stages, dataset: Dataset, names: tuple[str, ...], overwrite: bool, **identity: str
) -> AbstractContextManager:
    """Several models have a folder each for these `names`, and their settings stand together above those."""
    outputs = [Path(model, name).as_posix() for model in stages.recipe for name in names] + [CONFIG] * (CONFIG in names)
    return claimed(out, run_identity(stages.recipe, dataset) | identity, outputs, overwrite)
