"""The flows from raw videos to a scored captioner, whole and in parts."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from reelcap.data.datasets.dataset import Dataset
from reelcap.data.datasets.share import Share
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
    Shard,
    SomeCaptions,
    VideoField,
    VideoFolder,
    Videos,
    out_folder,
    run_folder,
)
from reelcap.flows.server.decorators import flow
from reelcap.pipeline.captioning.backends.model import Model, choose_model
from reelcap.pipeline.captioning.backends.settings import Choice, model_and_settings, require_run_alone
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import VideoCaptions
from reelcap.pipeline.evaluation.from_dataset import as_predictions, spans_by_file
from reelcap.pipeline.features.checked_dataset import fitted_dataset
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.log import log
from reelcap.pipeline.model_folder.card import CONFIG, model_folders
from reelcap.pipeline.model_folder.identity import model_as_output
from reelcap.pipeline.model_folder.settings import is_untrained, run_recipe, with_start_revisions
from reelcap.pipeline.runs.folder import MODEL_OUTPUTS, SCORE_OUTPUTS, claimed, run_identity
from reelcap.pipeline.runs.publish import Results
from reelcap.pipeline.settings.loading import ONLY, load_recipe
from reelcap.pipeline.settings.plugins import load_plugins
from reelcap.pipeline.storage.folders import cache_folder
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
        results = stages.report(corpora, models, predictions, scores, out, features, trained)
    stages.track(corpora, models, {name: result.scores for name, result in results.items()})
    return results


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
) -> Extraction:
    """Store the features of every video in a folder that does not have them yet."""
    require_among(redo, "extract")
    share = Share.named(shard)
    load_plugins(plugins or (), afresh=bool(redo))
    overrides = with_fields(overrides, video_field, caption_field)
    stages = Stages(load_recipe(preset, overrides), cache_folder(cache), redo)
    wanted: Dataset | dict[str, Path]
    if captions:
        wanted = _settled_clips(captions, videos, stages, settle_seconds, share)
    else:
        wanted = _settled_videos(videos, settle_seconds, share)

    stages.download(wanted, _invocation(preset, overrides), "extract")
    plan = stages.plan(Handle(wanted) if isinstance(wanted, Dataset) else wanted)
    return stages.extract(plan)


def _settled_clips(captions: list[Path], videos: Path, stages: Stages, settle_seconds: float, share: Share) -> Dataset:
    """A share of the caption files' clips, without those of videos that may still be being copied. It logs notes."""
    settings = stages.shared_settings
    dataset, _ = fitted_dataset(captions, videos, stages.cache, settings.limit, settings.data, settle_seconds, share)
    for note in dataset.notes:
        log.warning(note)
    return dataset


def _settled_videos(folder: Path, settle_seconds: float, share: Share) -> dict[str, Path]:
    """A share of a folder's videos by id, without those that may still be being copied. It logs what is left out."""
    listing = list_folder(folder)
    id_of = {path: video for video, path in listing.videos.items() if share.has_video(path, folder)}
    paths, notes = settled(list(id_of), settle_seconds)
    for note in [*listing.notes(), *notes]:
        log.warning(note)
    return {id_of[path]: path for path in paths}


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
        models = stages.step2(corpora, trained)
        stages.save(features, trained, models, out)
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
) -> dict[str, Results]:
    """Score a model on a dataset: its val and test splits, or all of it if it names no test split.

    Clips that the model was trained on are left out.
    """
    require_among(redo, "extract", "predict", "score")
    load_plugins(plugins or (), afresh=bool(redo))
    overrides = with_fields(overrides, video_field, caption_field)
    out = out_folder(out)
    cache = cache_folder(cache)
    run = run_folder(run)
    choice = Choice(run, model, server, prompt or None, frames, overrides)
    if not run or is_untrained(run):
        return _evaluate_untrained(choice, captions, videos, out, cache, overwrite, redo)
    require_run_alone(choice)
    folders = model_folders(Path(run))
    stages = Stages(run_recipe(folders, overrides), cache, redo)

    dataset = stages.check_dataset(captions, videos, for_training=False, keep_splits=False)
    models = {name: Handle(model_as_output(folder, cache)) for name, folder in folders.items()}
    digests = {f"the model {name}".strip(): handle.value.digest[:12] for name, handle in models.items()}
    with _claimed(out, stages, dataset.value, SCORE_OUTPUTS, overwrite, **digests):
        stages.download(dataset.value, Invocation(str(run), overrides), "evaluate")
        plan = stages.plan(dataset, folders)
        features = stages.extract(plan)
        corpora = stages.join(dataset, features, folders)
        predictions = stages.predict(corpora, models)
        scores = stages.score(corpora, predictions)
        return stages.report(corpora, models, predictions, scores, out, features)


def _evaluate_untrained(
    choice: Choice, captions: list[Path], videos: Path | None, out: Path, cache: Path, overwrite: bool, redo: Redo
) -> dict[str, Results]:
    """Score a model that has no run: the pretrained captioner, another of the hub's, a server or a plug-in's."""
    if not videos:
        raise InputError("A model without a run reads frames, so it needs the videos. Add --videos DIR.")
    _, settings = model_and_settings(choice)
    before_download = Stages({ONLY: settings}, cache)
    dataset = before_download.check_dataset(captions, videos, for_training=False, keep_splits=True).value
    model = choose_model(choice, cache)
    stages = Stages({ONLY: model.settings}, cache, redo)
    with _claimed(out, stages, dataset, SCORE_OUTPUTS, overwrite):
        corpus, predicted = _caption_dataset(model, dataset, redo)
        corpora = {ONLY: Handle(corpus)}
        predictions = {ONLY: Handle(predicted)}
        scores = stages.score(corpora, predictions)
        return stages.report(corpora, {}, predictions, scores, out)


def _caption_dataset(model: Model, dataset: Dataset, redo: Redo) -> tuple[Corpus, Output]:
    """Caption a dataset's clips with a model that reads frames. Gives the captioned clips, and the predictions.

    Frames are not stored. So the clips are captioned as a library's are, and remembered too.
    """
    start = time.monotonic()
    spans_of = spans_by_file(dataset)
    cut_files = {path: spans for path, spans in spans_of.items() if spans != (WHOLE,)}
    request = CaptionRequest(model, redo=redoes(redo, "predict"), spans=cut_files)
    captioned: list[VideoCaptions] = []
    caption_in_tasks(request, list(spans_of), captioned.append)
    corpus, predictions = as_predictions(dataset, request, captioned)
    return corpus, replace(predictions, seconds=time.monotonic() - start)


def _invocation(preset: str, overrides: Sequence[str]) -> Invocation:
    """What the user asked for, so that the message about a failed download can offer another way to ask."""
    return Invocation(str(preset), overrides, lambda more: load_recipe(preset, [*overrides, *more]))


def _claimed(
    out: Path, stages: Stages, dataset: Dataset, names: tuple[str, ...], overwrite: bool, **identity: str
) -> AbstractContextManager:
    """Hold `out` for this run during a block. It is refused if it has another run, or a user's files of these names.

    Several models have a folder each for these `names`, and their settings stand together above those.
    """
    outputs = [Path(model, name).as_posix() for model in stages.recipe for name in names]
    if CONFIG in names:
        outputs.append(CONFIG)
    return claimed(out, run_identity(stages.recipe, dataset) | identity, outputs, overwrite)
