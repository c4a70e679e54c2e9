"""The chains of tasks that several flows share."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from data.datasets.dataset import Dataset
from data.errors import InputError
from data.store.identity import stored_identities
from data.store.store import Store
from extractors.registry import spec
from flows import tasks
from flows.display import artifacts
from flows.display.progress import progress
from flows.execution.handles import Call, Handle, call
from flows.execution.parallel import most_tasks, require_device, run_all
from flows.server.caching import cached, literal, stage_of
from pipeline.cache.in_use import hold
from pipeline.cache.redo import Redo, redoes
from pipeline.cache.sealed import Output
from pipeline.captioning.card import ModelCard, model_folder
from pipeline.corpus import Corpus
from pipeline.downloads import Need, Request, obtain_all
from pipeline.features.groups import GroupResult
from pipeline.features.identity import Stream, streams_of
from pipeline.features.plan import Failure, Plan, merged, retire_wanted
from pipeline.features.stored import Manifest
from pipeline.load_settings import Recipe
from pipeline.log import log
from pipeline.runs.model_settings import require_like_start, require_same_features
from pipeline.runs.publish import Results
from pipeline.settings.extract import ExtractSettings
from pipeline.settings.records import MachineSettings, Settings
from pipeline.weights.locate import find_weights
from pipeline.weights.pretrained import checked_pretrained, pretrained_of
from pipeline.weights.word_vectors import vector_file


@dataclass(frozen=True)
class Extraction:
    extracted: int
    cached: int
    failed: list[Failure]
    manifests: dict[Stream, Handle[Manifest]] = field(repr=False)
    seconds: float


def check_dataset(
    captions: Sequence[Path],
    videos: Path | None,
    recipe: Recipe,
    cache: Path,
    for_training: bool = True,
    keep_splits: bool = False,
) -> Handle[Dataset]:
    limit = max(settings.limit for settings in recipe.values())
    return call(
        tasks.check_dataset,
        captions=captions,
        videos=videos,
        cache=cache,
        limit=limit,
        for_training=for_training,
        keep_splits=keep_splits,
        settings=next(iter(recipe.values())).data,
    )


def extract_features(
    videos: Handle[Dataset] | Mapping[str, Path],
    models: Sequence[Settings],
    cache: Path,
    redo: Redo | None,
    trained: Sequence[Path] = (),
) -> Extraction:
    """plan -> extract(group)... -> features[stream]..., for all the models' streams from one decode.

    `trained` are the folders of `models`, if they exist already: the features must then be the ones that they know.
    """
    start, first, again = time.monotonic(), models[0], redoes(redo, "extract")
    streams = list(dict.fromkeys(stream for settings in models for stream in streams_of(settings)))
    settings = replace(first.extract, weights=_named_weights(models))
    starts = [] if trained else [model_folder(Path(one.train.start_from)) for one in models if one.train.start_from]
    known = [stream for folder in (*trained, *starts) for stream in ModelCard.load(folder).streams]
    planned = call(
        tasks.plan, videos=videos, streams=streams, settings=settings, cache=cache, redo=again, preferred=known
    )
    plan = planned.value
    for identity in plan.identities.values():
        hold(Store(cache, identity).folder)
    for folder, model in zip(trained, models, strict=False):
        require_same_features(folder, [plan.identities[stream] for stream in streams_of(model)])
    if again:
        retire_wanted(plan, cache)
    results = _extract_groups(planned, settings, first.machine, cache) if plan.groups else []
    failed = [*plan.failed, *(failure for result in results for failure in result.value.failed)]
    for failure in failed:
        log.warning(
            f"{failure.path}: {failure.reason.rstrip('.')}. Skipped; {len(failed)} of {len(plan.videos)} videos failed."
        )
    artifacts.show_failures([(failure.path, failure.reason) for failure in failed])
    manifests = {}
    for stream in streams:
        features = tasks.features.with_options(task_run_name=literal(f"features {stream.name} x{stream.steps}"))
        manifests[stream] = call(features, after=results, plan=planned, stream=stream, cache=cache)
    extracted = sum(result.value.extracted for result in results)
    return Extraction(extracted, plan.cached, failed, manifests, time.monotonic() - start)


def _named_weights(models: Sequence[Settings]) -> dict[str, str]:
    weights: dict[str, str] = {}
    for name, path in (named for settings in models for named in settings.extract.weights.items()):
        if weights.setdefault(name, path) != path:
            raise InputError(f"Two sets of weights are named for {name}: {weights[name]} and {path}. Run them apart.")
    return weights


def _extract_groups(
    plan: Handle[Plan], settings: ExtractSettings, machine: MachineSettings, cache: Path
) -> list[Handle[GroupResult]]:
    if machine.device != settings.device:  # else the extraction's own start tries it
        require_device(machine)
    groups, machine = plan.value.groups, replace(machine, device=settings.device)
    total, done, counting = sum(len(group.videos) for group in groups), 0, threading.Lock()
    with most_tasks(machine, settings.group_size) as most, progress("extract") as update:
        groups = merged(groups, most) if most else groups

        def count(videos: int = 1) -> None:
            nonlocal done
            with counting:
                done = min(done + videos, total)  # a task that is tried again counts some videos twice
                update(done, total, f"{done:,} of {total:,} videos")

        def count_group(result: GroupResult) -> None:
            if machine.ray_address:  # from where no call for each video can reach us
                count(result.extracted + len(result.failed))

        shared = {"settings": settings, "cache": cache, "on_video": None if machine.ray_address else count}
        calls = [
            Call(
                tasks.extract.with_options(task_run_name=f"extract {number}/{len(groups)}"),
                shared | {"group": group},
                [plan],
            )
            for number, group in enumerate(groups, start=1)
        ]
        return run_all(calls, machine, count_group)


def join_features(
    dataset: Handle[Dataset], extraction: Extraction, settings: Settings, cache: Path, model: Path | None = None
) -> Handle[Corpus]:
    """`model` is the trained one that is to be scored or fine-tuned."""
    return call(
        tasks.join,
        dataset=dataset,
        manifests=[extraction.manifests[stream] for stream in streams_of(settings)],
        failed={failure.video: failure.reason for failure in extraction.failed},
        max_failed=settings.extract.max_failed,
        model=model,
        cache=cache,
        score_trained=settings.data.score_trained,
    )


def training_corpora(
    dataset: Handle[Dataset], extraction: Extraction, models: Mapping[str, Settings], cache: Path
) -> dict[str, Handle[Corpus]]:
    starts = {name: model_folder(Path(run)) for name, one in models.items() if (run := one.train.start_from)}
    return {name: join_features(dataset, extraction, one, cache, starts.get(name)) for name, one in models.items()}


def require_downloads(
    videos: Dataset | Mapping[str, Path],
    models: Recipe,
    request: Request,
    cache: Path,
    redo: Redo | None,
    purpose: Literal["extract", "evaluate", "train"] = "train",
) -> None:
    """Get what the stages need, before any of them starts. Features that the store holds need no weights."""
    extract = replace(next(iter(models.values())).extract, weights=_named_weights(list(models.values())))
    imports = {Stream(known.name, known.steps) for known in stored_identities(cache) if known.imported}
    for settings in models.values() if purpose == "train" else ():
        require_like_start(settings)

    def needs() -> Iterator[Need]:
        planned = set(imports)
        for name, settings in models.items():
            if purpose != "extract" and (wanted := pretrained_of(settings)):
                yield Need(wanted.repo, name, partial(checked_pretrained, settings, cache))
            for stream in streams_of(settings):
                if stream not in planned and spec(stream.name).files and not find_weights(stream.name, extract, cache):
                    planned.add(stream)
                    streams = [stream, *imports.intersection(streams_of(settings))]  # which rule out some videos
                    plan = partial(tasks.plan.fn, videos, streams, extract, cache, redoes(redo, "extract"))
                    yield Need(stream.name, name, plan)
            for source in (settings.words.vectors, settings.words.category_vectors):
                if source and purpose == "train":
                    yield Need(source, name, partial(vector_file, source, cache))

    obtain_all(needs(), models, request, cache)


def run_stage(
    stage: Redo, calls: Sequence[Call[Output]], machine: MachineSettings | None, redo: Redo | None
) -> list[Handle[Output]]:
    """Calls of one cached task, on the machine's workers or, without a machine, here."""
    for output in dict.fromkeys(map(stage_of, calls)):  # all before any runs, since several calls may share one
        hold(output.folder)
        if redoes(redo, stage):
            output.discard()
    return run_all(calls, machine) if machine else [one.run() for one in calls]


def train_models(
    models: Mapping[str, Settings], corpora: Mapping[str, Handle[Corpus]], cache: Path, redo: Redo | None
) -> dict[str, list[Handle[Output]]]:
    """train -> step 2. By name: the first phase's output, then the second's if the settings have one."""
    machine, titles = next(iter(models.values())).machine, {name: name or models[name].model for name in models}
    given: dict[str, dict[str, Any]] = {name: {"settings": models[name], "corpus": corpora[name]} for name in models}
    calls = [cached(tasks.train, f"train {titles[name]}", cache, **given[name]) for name in models]
    trained = {name: [first] for name, first in zip(models, run_stage("train", calls, machine, redo), strict=True)}
    again = [name for name in models if models[name].step2.epochs]
    calls = [
        cached(tasks.step2, f"step 2 {titles[name]}", cache, model=trained[name][0], **given[name]) for name in again
    ]
    for name, second in zip(again, run_stage("step2", calls, machine, redo), strict=True):
        trained[name].append(second)
    return trained


def evaluate_model(
    settings: Settings,
    corpus: Handle[Corpus],
    model: Handle[Output],
    seconds: dict[str, float],
    out: Path,
    cache: Path,
    redo: Redo | None,
) -> Results:
    """predict -> score -> report."""
    name = settings.model
    shared: dict[str, Any] = {"settings": settings, "corpus": corpus, "model": model}
    predict = cached(tasks.predict, f"predict {name}", cache, splits=corpus.value.predicted_splits, **shared)
    (predictions,) = run_stage("predict", [predict], settings.machine, redo)
    score = cached(tasks.score, f"score {name}", cache, corpus=corpus, predictions=predictions)
    (scores,) = run_stage("score", [score], None, redo)
    report = tasks.report.with_options(task_run_name=f"report {name}")
    return call(report, predictions=predictions, scores=scores, out=out, cache=cache, seconds=seconds, **shared).value
