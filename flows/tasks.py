"""The pipeline's stages as Prefect tasks. Each can be called by itself, outside any flow."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from prefect.cache_policies import NO_CACHE
from prefect.context import TaskRunContext

from data.datasets.dataset import Dataset
from data.paths import OneOrMore, listed
from data.settings import DataSettings
from data.store.identity import Identity
from flows.display import artifacts
from flows.display.bars import bar
from flows.display.progress import progress
from flows.execution.pool import on_worker
from flows.server.caching import StagePolicy
from flows.server.decorators import task
from pipeline import stages
from pipeline.cache.folders import cache_folder
from pipeline.cache.sealed import Output
from pipeline.checked_dataset import checked_dataset
from pipeline.corpus import Corpus
from pipeline.features import plan as planning
from pipeline.features.groups import GroupResult, extract_group
from pipeline.features.identity import Stream
from pipeline.features.plan import Group, Plan
from pipeline.features.stored import Manifest
from pipeline.library.driver import OnResult, caption_group
from pipeline.library.index import Matches
from pipeline.library.request import CaptionRequest
from pipeline.library.results import VideoCaptions
from pipeline.log import log
from pipeline.model_folder.trained_videos import hold_out_trained
from pipeline.progress import Epoch, OnUpdate, Update
from pipeline.runs.publish import Results, publish_model, publish_scores
from pipeline.search.match import find_matches
from pipeline.settings.extract import ExtractSettings
from pipeline.settings.records import Settings


@task(name="check dataset", task_run_name="check dataset", cache_policy=NO_CACHE)
def check_dataset(
    captions: OneOrMore,
    videos: str | Path | None,
    cache: Path,
    limit: int = 0,
    for_training: bool = True,
    keep_splits: bool = False,
    settings: DataSettings | None = None,
) -> Dataset:
    """Read the caption files, find their videos, and stop at anything that would make the scores wrong."""
    dataset = checked_dataset(
        list(map(Path, listed(captions))),
        Path(videos) if videos else None,
        cache,
        limit,
        for_training,
        keep_splits,
        settings,
    )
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
) -> Plan:
    """List the features that the store lacks, and make sure that the weights for them are at hand."""
    if isinstance(videos, Dataset):
        paths = {clip.id: clip.path for clip in videos.clips.values() if clip.path or videos.videos is None}
        aliases = {clip.id: clip.aliases for clip in videos.clips.values()}
        spans = {clip.id: clip.span for clip in videos.clips.values() if clip.span}
        return planning.plan(paths, streams, settings, cache, aliases, redo, preferred, spans)
    return planning.plan(videos, streams, settings, cache, redo=redo, preferred=preferred)


@task(name="extract", cache_policy=NO_CACHE)
def extract(
    group: Group, settings: ExtractSettings, cache: Path, on_video: Callable[[], None] | None = None
) -> GroupResult:
    """Decode a group of videos once each, and store every stream that they lack."""
    return on_worker(extract_group, group, settings, cache, watcher=on_video)


@task(name="caption", cache_policy=NO_CACHE)
def caption(request: CaptionRequest, videos: Sequence[Path], on_result: OnResult | None = None) -> list[VideoCaptions]:
    """Caption a group of new videos. Each is remembered in the cache as it is finished."""
    return on_worker(caption_group, request, videos, watcher=on_result)


@task(name="match", cache_policy=NO_CACHE)
def match(request: CaptionRequest, videos: Sequence[VideoCaptions], known: Matches) -> Matches:
    """How well the captions of a library fit its pictures."""
    with progress("match") as update:
        return on_worker(find_matches, request, videos, known, watcher=update)


@task(name="features", cache_policy=NO_CACHE)
def features(plan: Plan, stream: Stream, cache: Path) -> Manifest:
    """What the store now holds of one stream."""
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
        hold_out_trained(corpus, model, cache_folder(cache), keep=score_trained)
    return corpus


def _progress(otherwise: str) -> AbstractContextManager[Update]:
    """Under the task run's name, if it was given one."""
    run = TaskRunContext.get()
    return progress(run.task_run.name if run and run.task.task_run_name else otherwise)


@contextmanager
def _epochs(stage: str, model: str) -> Iterator[OnUpdate]:
    with _progress(f"{stage} {model}") as update:

        def on_update(done: int, total: int, history: list[Epoch]) -> None:
            summary = "epoch {epoch}: loss {loss:.1f}, validation CIDEr {val_cider:.1f}"
            update(done, total, summary.format(**history[-1]) if history else "")

        yield on_update


@task(name="train", cache_policy=StagePolicy(stage_of=stages.train_stage))
def train(settings: Settings, corpus: Corpus, cache: Path) -> Output:
    """The first phase: cross-entropy, keeping the epoch with the best validation CIDEr."""
    with _epochs("train", settings.model) as on_update:
        return on_worker(stages.train, settings, corpus, cache, watcher=on_update)


@task(name="step 2", cache_policy=StagePolicy(stage_of=stages.step2_stage))
def step2(settings: Settings, corpus: Corpus, model: Output, cache: Path) -> Output:
    """Checking for gaps: the mixed loss on the videos that the first phase's model has not mastered."""
    with _epochs("step 2", settings.model) as on_update:
        return on_worker(stages.step2, settings, corpus, model, cache, watcher=on_update)


@task(name="predict", cache_policy=StagePolicy(stage_of=stages.predict_stage))
def predict(settings: Settings, corpus: Corpus, model: Output, splits: Sequence[str], cache: Path) -> Output:
    """Caption the clips of some splits."""
    with _progress(f"predict {settings.model}") as update:
        return on_worker(stages.predict, settings, corpus, model, listed(splits), cache, watcher=update)


@task(name="score", cache_policy=StagePolicy(stage_of=stages.score_stage))
def score(corpus: Corpus, predictions: Output, cache: Path) -> Output:
    """BLEU, METEOR, ROUGE-L and CIDEr as pycocoevalcap has them, for the model and for baselines."""
    with bar("score") as update:
        return stages.score(corpus, predictions, cache, update)


@task(name="score trials", cache_policy=StagePolicy(stage_of=stages.score_trials_stage))
def score_trials(corpus: Corpus, predictions: Sequence[Output], cache: Path) -> Output:
    """The same for all of a sweep's trials, which share one start of METEOR."""
    with bar("score") as update:
        return stages.score_trials(corpus, predictions, cache, update)


@task(name="save model", cache_policy=NO_CACHE)
def save_model(settings: Settings, trained: list[Output], out: Path, cache: Path) -> Path:
    """Copy the model, its settings and its logs to the run's folder."""
    publish_model(settings, trained, out, cache)
    artifacts.show_curves(settings.model, trained[-1])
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
    seconds: dict[str, float] | None = None,
) -> Results:
    """Write predictions.json, metrics.json and report.html. `seconds` are the earlier stages' times."""
    results = publish_scores(settings, corpus, model, predictions, scores, seconds or {}, out, cache)
    artifacts.show_scores(settings.model, results)
    artifacts.show_samples(settings.model, corpus, predictions)
    return results
