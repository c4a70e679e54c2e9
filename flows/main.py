"""The flows from raw videos to a scored captioner, whole and in parts."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from reelcap.data.addresses import Location
from reelcap.data.datasets.dataset import Dataset
from reelcap.data.datasets.share import Share
from reelcap.data.errors import InputError
from reelcap.data.settings import with_fields
from reelcap.data.spans import WHOLE
from reelcap.flows.caption import caption_in_tasks, caption_remote_videos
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
    RemoteCacheAddress,
    RunFolder,
    Settle,
    Shard,
    SomeCaptions,
    VideoField,
    VideoFolder,
    Videos,
    out_location,
    run_folder,
)
from reelcap.flows.server.decorators import flow
from reelcap.pipeline.captioning.backends.model import Model, choose_model
from reelcap.pipeline.captioning.backends.settings import Choice, model_and_settings, require_run_alone
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import VideoCaptions
from reelcap.pipeline.evaluation.from_dataset import as_predictions, spans_by_file
from reelcap.pipeline.features.checked_dataset import fitted_dataset, videos_as_dataset
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.log import log
from reelcap.pipeline.model_folder.card import CONFIG, model_folders
from reelcap.pipeline.model_folder.identity import model_as_output
from reelcap.pipeline.model_folder.remote_run import local_run, with_local_starts, with_starts
from reelcap.pipeline.model_folder.settings import is_untrained, run_recipe
from reelcap.pipeline.runs.folder import MODEL_OUTPUTS, SCORE_OUTPUTS, run_identity
from reelcap.pipeline.runs.publish import Results
from reelcap.pipeline.runs.remote_folder import claimed_anywhere
from reelcap.pipeline.settings.loading import ONLY, load_recipe
from reelcap.pipeline.settings.plugins import load_plugins
from reelcap.pipeline.storage.folders import cache_folder
from reelcap.pipeline.storage.output_folder import OutputFolder
from reelcap.pipeline.storage.sealed import Output, redoes, require_among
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
    remote_cache: RemoteCacheAddress = None,
) -> dict[str, Results]:
    """From raw videos and their captions to a trained captioner, its scores and a report."""
    load_plugins(plugins or (), afresh=bool(redo))
    overrides = with_fields(overrides, video_field, caption_field)
    recipe = with_starts(load_recipe(preset, overrides), cache)
    stages = Stages.of(recipe, cache_folder(cache), redo, remote_cache)
    out = out_location(out)

    dataset = stages.check_dataset(captions, videos)
    with _claimed(out, stages, dataset.value, MODEL_OUTPUTS + SCORE_OUTPUTS, overwrite) as folder:
        stages.download(dataset.value, _invocation(preset, overrides))
        plan = stages.plan(dataset)
        stages.estimate(dataset, plan, folder.path)
        features = stages.extract(plan)
        corpora = stages.join(dataset, features)
        trained = stages.train(corpora)
        models = stages.step2(corpora, trained)
        stages.save(features, trained, models, folder.path)
        predictions = stages.predict(corpora, models)
        scores = stages.score(corpora, predictions)
        results = stages.report(corpora, models, predictions, scores, folder.path, features, trained)
    stages.track(corpora, models, {name: result.scores for name, result in results.items()})
    return _located(results, out)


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
    shard: Shard = None,
    remote_cache: RemoteCacheAddress = None,
) -> Extraction:
    """Store the features of every video in a folder that does not have them yet."""
    require_among(redo, "extract")
    share = Share.named(shard)
    load_plugins(plugins or (), afresh=bool(redo))
    overrides = with_fields(overrides, video_field, caption_field)
    cache = cache_folder(cache)
    stages = Stages.of(with_local_starts(load_recipe(preset, overrides), cache), cache, redo, remote_cache)
    settings = stages.shared_settings
    if captions:
        dataset, _ = fitted_dataset(captions, videos, cache, settings.limit, settings.data, settle_seconds, share)
    else:
        dataset = videos_as_dataset(videos, cache, settle_seconds, share)
    for note in dataset.notes:
        log.warning(note)

    stages.download(dataset, _invocation(preset, overrides), "extract")
    plan = stages.plan(Handle(dataset), trained={})
    return stages.extract(plan)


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
    remote_cache: RemoteCacheAddress = None,
) -> Location:
    """Train a captioner and save it, without looking at the test split. Missing features are extracted first."""
    require_among(redo, "extract", "train", "step2")
    load_plugins(plugins or (), afresh=bool(redo))
    overrides = with_fields(overrides, video_field, caption_field)
    recipe = with_starts(load_recipe(preset, overrides), cache)
    stages = Stages.of(recipe, cache_folder(cache), redo, remote_cache)
    out = out_location(out)

    dataset = stages.check_dataset(captions, videos)
    with _claimed(out, stages, dataset.value, MODEL_OUTPUTS, overwrite) as folder:
        stages.download(dataset.value, _invocation(preset, overrides))
        plan = stages.plan(dataset)
        stages.estimate(dataset, plan, folder.path, scored=False)
        features = stages.extract(plan)
        corpora = stages.join(dataset, features)
        trained = stages.train(corpora)
        models = stages.step2(corpora, trained)
        stages.save(features, trained, models, folder.path)
    stages.track(corpora, models)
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
    remote_cache: RemoteCacheAddress = None,
) -> dict[str, Results]:
    """Score a model on a dataset: its val and test splits, or all of it if it names no test split.

    Clips that the model was trained on are left out.
    """
    require_among(redo, "extract", "predict", "score")
    load_plugins(plugins or (), afresh=bool(redo))
    overrides = with_fields(overrides, video_field, caption_field)
    out = out_location(out)
    cache = cache_folder(cache)
    run = local_run(run_folder(run), cache)
    choice = Choice(run, model, server, prompt or None, frames, overrides)
    if not run or is_untrained(run):
        return _evaluate_untrained(choice, captions, videos, out, cache, overwrite, redo, remote_cache)
    require_run_alone(choice)
    folders = model_folders(Path(run))
    stages = Stages.of(run_recipe(folders, overrides), cache, redo, remote_cache)

    dataset = stages.check_dataset(captions, videos, for_training=False, keep_splits=False)
    models = {name: Handle(model_as_output(folder, cache)) for name, folder in folders.items()}
    digests = {f"the model {name}".strip(): handle.value.digest[:12] for name, handle in models.items()}
    with _claimed(out, stages, dataset.value, SCORE_OUTPUTS, overwrite, **digests) as folder:
        stages.download(dataset.value, Invocation(str(run), overrides), "evaluate")
        plan = stages.plan(dataset, folders)
        features = stages.extract(plan)
        corpora = stages.join(dataset, features, folders)
        predictions = stages.predict(corpora, models)
        scores = stages.score(corpora, predictions)
        return _located(stages.report(corpora, models, predictions, scores, folder.path, features), out)


def _evaluate_untrained(
    choice: Choice,
    captions: list[Location],
    videos: Location | None,
    out: Location,
    cache: Path,
    overwrite: bool,
    redo: Redo,
    remote_cache: Location | None,
) -> dict[str, Results]:
    """Score a model that has no run: the pretrained captioner, another of the hub's, a server or a plug-in's."""
    if not videos:
        raise InputError("A model without a run reads frames, so it needs the videos. Add --videos DIR.")
    _, settings = model_and_settings(choice)
    before_download = Stages.of({ONLY: settings}, cache, redo, remote_cache)
    dataset = before_download.check_dataset(captions, videos, for_training=False, keep_splits=True).value
    model = choose_model(choice, cache)
    stages = replace(before_download, recipe={ONLY: model.settings})
    with _claimed(out, stages, dataset, SCORE_OUTPUTS, overwrite) as folder:
        corpus, predicted = _caption_dataset(model, dataset, redo)
        corpora = {ONLY: Handle(corpus)}
        predictions = {ONLY: Handle(predicted)}
        scores = stages.score(corpora, predictions)
        return _located(stages.report(corpora, {}, predictions, scores, folder.path), out)


def _caption_dataset(model: Model, dataset: Dataset, redo: Redo) -> tuple[Corpus, Output]:
    """Caption a dataset's clips with a model that reads frames. Gives the captioned clips, and the predictions.

    Frames are not stored. So the clips are captioned as a library's are, and remembered too.
    """
    start = time.monotonic()
    spans_of = spans_by_file(dataset)
    cut_files = {path: spans for path, spans in spans_of.items() if spans != (WHOLE,)}
    request = CaptionRequest(model, redo=redoes(redo, "predict"), spans=cut_files)
    captioned: list[VideoCaptions] = []
    if dataset.remote:
        captioned = caption_remote_videos(request, {path: dataset.remote[path] for path in spans_of})
    else:
        caption_in_tasks(request, list(spans_of), captioned.append)
    corpus, predictions = as_predictions(dataset, request, captioned)
    return corpus, replace(predictions, seconds=time.monotonic() - start)


def _invocation(preset: str, overrides: Sequence[str]) -> Invocation:
    """What the user asked for, so that the message about a failed download can offer another way to ask."""
    return Invocation(str(preset), overrides, lambda more: load_recipe(preset, [*overrides, *more]))


def _claimed(
    out: Location, stages: Stages, dataset: Dataset, names: tuple[str, ...], overwrite: bool, **identity: str
) -> AbstractContextManager[OutputFolder]:
    """Hold `out` for this run during a block. It is refused if it has another run, or a user's files of these names.

    Several models have a folder each for these `names`, and their settings stand together above those.
    """
    outputs = [Path(model, name).as_posix() for model in stages.recipe for name in names]
    if CONFIG in names:
        outputs.append(CONFIG)
    return claimed_anywhere(out, run_identity(stages.recipe, dataset) | identity, outputs, overwrite, stages.cache)


def _located(models: dict[str, Results], out: Location) -> dict[str, Results]:
    """The models' results, each naming its folder under `out`, and not the local copy if that is an address."""
    return {name: replace(results, folder=out / name if name else out) for name, results in models.items()}
