"""The pipeline's stages as Prefect tasks. Each can be called by itself, outside any flow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext

from reelcap.data.addresses import Address, location
from reelcap.data.datasets.dataset import Dataset
from reelcap.data.paths import OneOrMore, listed
from reelcap.data.settings import DataSettings
from reelcap.data.store.identity import Identity
from reelcap.flows.display import artifacts
from reelcap.flows.display.bars import bar
from reelcap.flows.display.progress import progress, training_progress
from reelcap.flows.display.run_log import to_run_log
from reelcap.flows.execution.pool import on_worker
from reelcap.flows.server.caching import StagePolicy
from reelcap.flows.server.decorators import task
from reelcap.flows.tracking.record import Record
from reelcap.flows.tracking.tracker import tracked_training
from reelcap.pipeline.captioning.driver import OnResult, caption_group
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import VideoCaptions
from reelcap.pipeline.devices.made import Made
from reelcap.pipeline.features import plan as planning
from reelcap.pipeline.features.checked_dataset import checked_dataset
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.groups import GroupResult, extract_group
from reelcap.pipeline.features.identity import Stream
from reelcap.pipeline.features.plan import Group, Plan
from reelcap.pipeline.features.remote_groups import extract_remote_group
from reelcap.pipeline.features.stored import Manifest
from reelcap.pipeline.library.record import Matches
from reelcap.pipeline.library.search.match import find_matches
from reelcap.pipeline.log import log
from reelcap.pipeline.model_folder.trained_videos import hold_out_trained
from reelcap.pipeline.runs import stages
from reelcap.pipeline.runs.costs.cost import Cost
from reelcap.pipeline.runs.costs.disk import disk_cost
from reelcap.pipeline.runs.costs.work_left import RunWork
from reelcap.pipeline.runs.provenance import Provenance
from reelcap.pipeline.runs.publish import Results, publish_model, publish_scores
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.storage.folders import HISTORY, cache_folder
from reelcap.pipeline.storage.remote.feature_mirror import FeatureMirror
from reelcap.pipeline.storage.sealed import Output


@task(name="check dataset", task_run_name="check dataset", cache_policy=NO_CACHE)
def check_dataset(
    captions: OneOrMore | Address,
    videos: str | Path | Address | None,
    cache: Path,
    limit: int = 0,
    for_training: bool = True,
    keep_splits: bool = False,
    settings: DataSettings | None = None,
) -> Dataset:
    """Read the caption files, find their videos, and stop at anything that would make the scores wrong."""
    files = [location(file, "captions") for file in listed(captions)]
    folder = location(videos, "videos") if videos else None
    dataset = checked_dataset(files, folder, cache, limit, for_training, keep_splits, settings)
    for warning in dataset.notes:
        log.warning(warning)
    return dataset


@task(name="plan", task_run_name="plan", cache_policy=NO_CACHE)
def plan(
    videos: Dataset | Mapping[str, Path],
    streams: Sequence[Stream],
    settings: ExtractSettings,
    cache: Path,
    redo: bool = False,
    preferred: Sequence[Identity] = (),
    mirror: FeatureMirror | None = None,
) -> Plan:
    """List the features that the store lacks, and make sure that the weights for them are at hand."""
    if isinstance(videos, Dataset):
        return planning.plan_dataset(videos, streams, settings, cache, redo=redo, preferred=preferred, mirror=mirror)
    return planning.plan(videos, streams, settings, cache, redo=redo, preferred=preferred, mirror=mirror)


@task(name="estimate", task_run_name="estimate", cache_policy=NO_CACHE)
def estimate(work: RunWork, cache: Path) -> Cost:
    """Work out the disk that the stages need. Whatever stops that is left for its stage to meet and report."""
    try:
        return on_worker(disk_cost, work, cache)
    except Exception as error:  # a plug-in may raise anything on made-up features
        return replace(work.uncounted, notes=[f"The networks could not be sized ({type(error).__name__})."])


@task(name="extract", cache_policy=NO_CACHE)
def extract(
    group: Group, settings: ExtractSettings, cache: Path, on_video: Callable[[], None] | None = None
) -> GroupResult:
    """Decode a group of videos once each, and store every stream that they lack."""
    work = extract_remote_group if any(clip.source for clip in group.videos) else extract_group
    return on_worker(work, group, settings, cache, watcher=on_video)


@task(name="caption", cache_policy=NO_CACHE)
def caption(request: CaptionRequest, videos: Sequence[Path], on_result: OnResult | None = None) -> list[VideoCaptions]:
    """Caption a group of new videos. Each is remembered in the cache as it is finished."""
    return on_worker(caption_group, request, videos, watcher=on_result)


@task(name="match", cache_policy=NO_CACHE)
def match(request: CaptionRequest, videos: Sequence[VideoCaptions], known: Matches) -> Matches:
    """Measure how well the captions of a library fit its pictures."""
    with progress("match") as update:
        return on_worker(find_matches, request, videos, known, watcher=update)


@task(name="features", cache_policy=NO_CACHE)
def features(plan: Plan, stream: Stream, cache: Path) -> Manifest:
    """List what the store now holds of one stream."""
    return planning.manifest(plan, stream, cache)


@task(name="join", task_run_name="join", cache_policy=NO_CACHE)
def join(
    dataset: Dataset,
    manifests: Sequence[Manifest],
    failed: Mapping[str, str],
    max_failed: float,
    model: Path | None = None,
    cache: Path | None = None,
    score_trained: bool = False,
) -> Corpus:
    """Put captions and features together, unless too many videos failed. What `model` has learnt from is not scored."""
    corpus = Corpus(dataset, manifests, failed, max_failed)
    if model:
        for note in hold_out_trained(corpus, model, cache_folder(cache), keep=score_trained):
            log.warning(note)
    return corpus


def _model_name(settings: Settings) -> str:
    """The name of the current task's model in its recipe or sweep, for progress and artifacts.

    A flow puts it in the task run's name, as in "train sbat". A task that is called alone gets the captioner's.
    """
    run = TaskRunContext.get()
    if run and run.task.task_run_name:
        return run.task_run.name.removeprefix(f"{run.task.name} ")
    return settings.model


@task(name="train", cache_policy=StagePolicy(stage_of=stages.train_stage))
def train(settings: Settings, corpus: Corpus, cache: Path) -> Output:
    """Train a model with cross-entropy, and keep the epoch with the best validation CIDEr. This is step 1."""
    may_stop_early = bool(settings.train.patience)
    name = _model_name(settings)
    with (
        training_progress("train", name, settings.train.epochs, may_stop_early) as show,
        tracked_training(partial(Record.of, name, settings, corpus, cache), "step 1", show) as on_update,
    ):
        return on_worker(stages.train, settings, corpus, cache, watcher=on_update)


@task(name="step 2", cache_policy=StagePolicy(stage_of=stages.step2_stage))
def step2(settings: Settings, corpus: Corpus, model: Output, cache: Path) -> Output:
    """Train a model further with the mixed loss, on the videos that it has not mastered ("checking for gaps")."""
    may_stop_early = bool(settings.train.patience)
    before = model.history if (model.folder / HISTORY).is_file() else []
    name = _model_name(settings)
    with (
        training_progress("step 2", name, settings.step2.epochs, may_stop_early, before) as show,
        tracked_training(partial(Record.of, name, settings, corpus, cache), "step 2", show, before) as on_update,
    ):
        return on_worker(stages.step2, settings, corpus, model, cache, watcher=on_update)


@task(name="predict", cache_policy=StagePolicy(stage_of=stages.predict_stage))
def predict(settings: Settings, corpus: Corpus, model: Output, splits: Sequence[str], cache: Path) -> Output:
    """Caption the clips of some splits."""
    with progress(f"predict {_model_name(settings)}") as update:
        return on_worker(stages.predict, settings, corpus, model, listed(splits), cache, watcher=update)


@task(name="score", cache_policy=StagePolicy(stage_of=stages.score_stage))
def score(corpus: Corpus, predictions: Output, cache: Path, meteor: bool = True) -> Output:
    """Score the model and the baselines with BLEU, METEOR, ROUGE-L and CIDEr, as pycocoevalcap has them."""
    with bar("score") as update:
        return stages.score(corpus, predictions, cache, update, meteor)


@task(name="score trials", cache_policy=StagePolicy(stage_of=stages.score_trials_stage))
def score_trials(corpus: Corpus, predictions: Sequence[Output], cache: Path, meteor: bool = True) -> Output:
    """Score the predictions of all of a sweep's trials, which share one start of METEOR."""
    with bar("score") as update:
        return stages.score_trials(corpus, predictions, cache, update, meteor)


@task(name="save", cache_policy=NO_CACHE)
def save_model(
    settings: Settings, trained: list[Output], out: Path, cache: Path, extraction: Made | None = None
) -> Path:
    """Copy the model, its settings and its logs to the run's folder."""
    publish_model(settings, trained, _provenance(extraction, trained), out, cache)
    artifacts.show_curves(_model_name(settings), trained[-1].history)
    return out


@task(name="report", cache_policy=NO_CACHE)
def report(
    settings: Settings,
    corpus: Corpus,
    model: Output | None,
    predictions: Output,
    scores: Output,
    out: Path,
    cache: Path,
    extraction: Made | None = None,
    first_phase: Output | None = None,
) -> Results:
    """Write predictions.json, metrics.json, provenance.json and report.html."""
    phases = dict.fromkeys([first_phase, model])  # without a step 2 they are the same
    trained = [phase for phase in phases if phase and phase.seconds]
    results = publish_scores(settings, corpus, model, predictions, scores, _provenance(extraction, trained), out, cache)
    artifacts.show_scores(_model_name(settings), results)
    artifacts.show_samples(_model_name(settings), corpus, predictions, cache)
    for split, values in results.scores.items():
        figures = ", ".join(f"{metric} {value:.1f}" for metric, value in values.items())
        to_run_log(f"{_model_name(settings)}, {split} split: {figures}.")
    to_run_log(f"The results are in {out}")
    return results


def _provenance(extraction: Made | None, trained: Sequence[Output]) -> Provenance:
    """The record of how a run was made: its flow run, its extraction and its phases of training."""
    run = FlowRunContext.get()
    flow_run = {"id": str(run.flow_run.id), "name": run.flow_run.name} if run and run.flow_run else None
    phases = {}
    for output in trained:
        phase = "step 2" if output.folder.name.startswith("step2") else "train"
        phases[phase] = output
    return Provenance({"extract": extraction} if extraction else {}, flow_run).with_stages(phases)
