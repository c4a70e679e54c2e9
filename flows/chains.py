"""The chains of tasks that several flows share."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from data.datasets.dataset import Dataset
from data.errors import InputError
from flows import tasks
from flows.display import artifacts
from flows.display.progress import notify, progress
from flows.execution.handles import call, credit_parts
from flows.execution.parallel import Call, run_all
from flows.server.caching import in_cache, literal
from pipeline.cache.sealed import Output
from pipeline.corpus import Corpus
from pipeline.features.groups import GroupResult
from pipeline.features.identity import Stream
from pipeline.features.plan import Failure, Group
from pipeline.features.stored import Manifest
from pipeline.runs.publish import Results
from pipeline.settings.extract import ExtractSettings
from pipeline.settings.records import MachineSettings, Settings
from pipeline.weights.word_vectors import vector_file


@dataclass(frozen=True)
class Extraction:
    extracted: int
    cached: int
    failed: list[Failure]
    manifests: dict[Stream, Manifest]
    seconds: float


def streams_of(settings: Settings) -> list[Stream]:
    return [Stream(name, settings.steps) for name in settings.extractors]


def _named_weights(models: Sequence[Settings]) -> dict[str, str]:
    weights: dict[str, str] = {}
    for name, path in (named for settings in models for named in settings.extract.weights.items()):
        if weights.setdefault(name, path) != path:
            raise InputError(f"Two sets of weights are named for {name}: {weights[name]} and {path}. Run them apart.")
    return weights


def extract_features(videos: Dataset | Mapping[str, Path], models: Sequence[Settings], cache: Path) -> Extraction:
    """plan -> extract(group)... -> features[stream]..., for all the models' streams from one decode."""
    start, first = time.monotonic(), models[0]
    streams = list(dict.fromkeys(stream for settings in models for stream in streams_of(settings)))
    settings = replace(first.extract, weights=_named_weights(models))
    plan = call(tasks.plan, videos=videos, streams=streams, settings=settings, cache=cache)
    credit_parts(plan, plan.groups)
    results = _extract_groups(plan.groups, settings, first.machine, cache) if plan.groups else []
    failed = [*plan.failed, *(failure for result in results for failure in result.failed)]
    for failure in failed:
        notify(
            f"{failure.path}: {failure.reason.rstrip('.')}. Skipped; {len(failed)} of {len(plan.videos)} videos failed."
        )
    artifacts.show_failures([(failure.path, failure.reason) for failure in failed])
    manifests = {}
    for stream in streams:
        features = tasks.features.with_options(task_run_name=literal(f"features {stream.name} x{stream.steps}"))
        manifests[stream] = call(features, after=results, plan=plan, stream=stream, cache=cache)
    extracted = sum(result.extracted for result in results)
    return Extraction(extracted, plan.cached, failed, manifests, time.monotonic() - start)


def _extract_groups(
    groups: Sequence[Group], settings: ExtractSettings, machine: MachineSettings, cache: Path
) -> list[GroupResult]:
    total, done, counting = sum(len(group.videos) for group in groups), 0, threading.Lock()
    with progress("extract") as update:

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
            (tasks.extract.with_options(task_run_name=f"extract {number}/{len(groups)}"), shared | {"group": group})
            for number, group in enumerate(groups, start=1)
        ]
        return run_all(calls, replace(machine, device=settings.device), count_group)


def join_features(dataset: Dataset, extraction: Extraction, settings: Settings) -> Corpus:
    manifests = [extraction.manifests[stream] for stream in streams_of(settings)]
    failed = {failure.video: failure.reason for failure in extraction.failed}
    return call(tasks.join, dataset=dataset, manifests=manifests, failed=failed, max_failed=settings.extract.max_failed)


def require_vectors(models: Sequence[Settings], cache: Path) -> None:
    """Training needs these only after extraction, which is too late to learn that they cannot be had."""
    for source in {
        source for settings in models for source in (settings.words.vectors, settings.words.category_vectors)
    }:
        if source:
            vector_file(source, cache)


def train_models(models: Mapping[str, Settings], corpora: Mapping[str, Corpus], cache: Path) -> dict[str, list[Output]]:
    """train -> step 2. By name: step 1's output, then step 2's if the settings have one."""
    machine = next(iter(models.values())).machine
    arguments = {name: {"settings": models[name], "corpus": corpora[name], "cache": cache} for name in models}
    calls: list[Call[Output]]
    calls = [(in_cache(tasks.train, cache, f"train {name or models[name].model}"), arguments[name]) for name in models]
    trained = {name: [output] for name, output in zip(models, run_all(calls, machine), strict=True)}
    again = [name for name in models if models[name].step2.epochs]
    calls = [
        (
            in_cache(tasks.step2, cache, f"step 2 {name or models[name].model}"),
            arguments[name] | {"model": trained[name][0]},
        )
        for name in again
    ]
    for name, output in zip(again, run_all(calls, machine), strict=True):
        trained[name].append(output)
    return trained


def evaluate_model(
    settings: Settings, corpus: Corpus, model: Output, seconds: dict[str, float], out: Path, cache: Path
) -> Results:
    """predict -> score -> report."""
    name = settings.model
    shared: dict[str, Any] = {"settings": settings, "corpus": corpus, "model": model, "cache": cache}
    predict = in_cache(tasks.predict, cache, f"predict {name}")
    (predictions,) = run_all([(predict, shared | {"splits": corpus.scored_splits})], settings.machine)
    scores = call(in_cache(tasks.score, cache, f"score {name}"), corpus=corpus, predictions=predictions, cache=cache)
    report = tasks.report.with_options(task_run_name=f"report {name}")
    return call(report, predictions=predictions, scores=scores, out=out, seconds=seconds, **shared)
