"""The stages as chains of tasks, from which the flows are made."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from prefect import Task

from reelcap.data.atomic import encoded
from reelcap.data.datasets.dataset import Dataset
from reelcap.data.store.store import Store
from reelcap.flows import tasks
from reelcap.flows.display import artifacts
from reelcap.flows.display.progress import progress
from reelcap.flows.execution.handles import Call, Handle, call
from reelcap.flows.execution.parallel import most_tasks, require_device, run_all
from reelcap.flows.server.caching import cached, literal, stage_of
from reelcap.pipeline.devices.made import Made
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.groups import GroupResult
from reelcap.pipeline.features.identity import Stream, imported_steps, streams_of
from reelcap.pipeline.features.plan import Failure, Plan, merged, retire_wanted
from reelcap.pipeline.features.stored import Manifest
from reelcap.pipeline.log import log
from reelcap.pipeline.model_folder.card import CONFIG
from reelcap.pipeline.model_folder.settings import require_like_start, require_same_features
from reelcap.pipeline.needs import Need, Purpose, needs_of_recipe, obtain_all
from reelcap.pipeline.runs.costs.disk import disk_cost
from reelcap.pipeline.runs.costs.work_left import RunWork
from reelcap.pipeline.runs.folder import run_files
from reelcap.pipeline.runs.provenance import extraction_made
from reelcap.pipeline.runs.publish import Results
from reelcap.pipeline.runs.recipe import all_streams, known_streams, shared_extraction, start_models
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.loading import ONLY, Recipe, to_toml
from reelcap.pipeline.settings.records import MachineSettings, Settings
from reelcap.pipeline.storage.in_use import hold
from reelcap.pipeline.storage.sealed import Output, Redo, redoes
from reelcap.pipeline.weights.locate import lacks_weights
from reelcap.pipeline.weights.unavailable import Invocation

MOST_FAILURE_LINES = 20


@dataclass(frozen=True)
class Extraction:
    extracted: int
    cached: int
    failed: list[Failure]
    manifests: dict[Stream, Handle[Manifest]] = field(repr=False)
    made: Made = field(repr=False)


Models = Mapping[str, Handle[Output]]
Corpora = Mapping[str, Handle[Corpus]]


@dataclass(frozen=True)
class Stages:
    """The stages of one flow run, in their order. Each works for all the models, and gives results by their names."""

    recipe: Recipe
    cache: Path
    redo: Redo | None = None

    @property
    def _first(self) -> Settings:
        """For what all the models share."""
        return next(iter(self.recipe.values()))

    def check_dataset(self, captions: Sequence[Path], videos: Path | None, **options: bool) -> Handle[Dataset]:
        given: dict[str, Any] = {"captions": captions, "videos": videos, "cache": self.cache, **options}
        return call(tasks.check_dataset, limit=self._first.limit, settings=self._first.data, **given)

    def download(
        self, videos: Dataset | Mapping[str, Path], invocation: Invocation, purpose: Purpose = "train"
    ) -> None:
        """Get what the stages need, before any of them starts. Features that the store holds need no weights."""
        if purpose == "train":
            for settings in self.recipe.values():
                require_like_start(settings)
        needs = [
            replace(need, obtain=partial(self._obtain_if_extracting, need, videos)) if need.stream else need
            for need in needs_of_recipe(self.recipe, self.cache, purpose)
        ]
        obtain_all(needs, self.recipe, invocation, self.cache)

    def _obtain_if_extracting(self, need: Need, videos: Dataset | Mapping[str, Path]) -> None:
        """Download an extractor's weights if the store lacks its features of any video, as planning it does."""
        extract = shared_extraction(self.recipe)
        if not need.stream or not lacks_weights(need.stream.name, extract, self.cache):
            return
        # The model's imported streams rule out the videos that they do not have.
        imports = [one for one in streams_of(self.recipe[need.model]) if imported_steps(one.name, self.cache)]
        tasks.plan.fn(videos, [need.stream, *imports], extract, self.cache, redoes(self.redo, "extract"))

    def plan(
        self, videos: Handle[Dataset] | Mapping[str, Path], trained: Mapping[str, Path] | None = None
    ) -> Handle[Plan]:
        """For all the models' streams.

        `trained` are the models' folders, if they exist already: the features must then be the ones that they know.
        """
        planned = call(
            tasks.plan,
            videos=videos,
            streams=all_streams(self.recipe),
            settings=shared_extraction(self.recipe),
            cache=self.cache,
            redo=redoes(self.redo, "extract"),
            preferred=known_streams(trained or start_models(self.recipe)),
        )
        identities = planned.value.identities
        for identity in identities.values():
            hold(Store(self.cache, identity).folder)
        for name, folder in (trained or {}).items():
            require_same_features(folder, [identities[stream] for stream in streams_of(self.recipe[name])])
        return planned

    def estimate(self, dataset: Handle[Dataset], plan: Handle[Plan], out: Path, scored: bool = True) -> None:
        """Log the disk that the rest needs, and refuse if there is no room. Networks are sized where they will run."""
        work = RunWork.of(self.recipe, dataset.value, plan.value, self.cache, self.redo, scored)
        if work.needs_network:
            sizing = Call(tasks.estimate, {"work": work, "cache": self.cache}, [plan])
            cost = run_all([sizing], self._first.machine)[0].value
        else:
            cost = disk_cost(work, self.cache)
        log.info(" ".join([cost.line, *cost.notes]))
        cost.require_room(self.cache, out)

    def extract(self, planned: Handle[Plan]) -> Extraction:
        """extract(group)... -> features[stream]..., for all the streams from one decode."""
        start, cache, settings, plan = time.monotonic(), self.cache, shared_extraction(self.recipe), planned.value
        if redoes(self.redo, "extract"):
            retire_wanted(plan, cache)
        results = _extract_groups(planned, settings, self._first.machine, cache) if plan.groups else []
        failed = [*plan.failed, *(failure for result in results for failure in result.value.failed)]
        for failure in failed[:MOST_FAILURE_LINES]:
            log.warning(f"{failure.message} Skipped; {len(failed)} of {len(plan.videos)} videos failed.")
        if len(failed) > MOST_FAILURE_LINES:
            log.warning(f"And {len(failed) - MOST_FAILURE_LINES:,} more videos failed.")
        artifacts.show_failures(failed)
        manifests = {}
        for stream in plan.identities:
            features = tasks.features.with_options(task_run_name=literal(f"features {stream.name} x{stream.steps}"))
            manifests[stream] = call(features, after=results, plan=planned, stream=stream, cache=cache)
        extracted = sum(result.value.extracted for result in results)
        devices = [device for result in results for device in result.value.devices]
        stored = [one.value for one in manifests.values()]
        made = extraction_made(time.monotonic() - start, extracted, devices, stored, cache)
        return Extraction(extracted, plan.cached, failed, manifests, made)

    def join(
        self, dataset: Handle[Dataset], features: Extraction, trained: Mapping[str, Path] | None = None
    ) -> Corpora:
        """Without the clips that the `trained` models, or those to be fine-tuned, have learnt from."""
        learnt = start_models(self.recipe) if trained is None else trained
        return {
            name: call(
                tasks.join,
                dataset=dataset,
                manifests=[features.manifests[stream] for stream in streams_of(settings)],
                failed={failure.video: failure.reason for failure in features.failed},
                max_failed=settings.extract.max_failed,
                model=learnt.get(name),
                cache=self.cache,
                score_trained=settings.data.score_trained,
            )
            for name, settings in self.recipe.items()
        }

    def train(self, corpora: Corpora) -> Models:
        given = {name: {"settings": settings, "corpus": corpora[name]} for name, settings in self.recipe.items()}
        return self._cached("train", tasks.train, given)

    def step2(self, corpora: Corpora, models: Models) -> Models:
        """A model whose settings have no step 2 stays as it is."""
        given = {name: self._given(name, corpora, models) for name, one in self.recipe.items() if one.step2.epochs}
        return {**models, **self._cached("step2", tasks.step2, given)}

    def save(self, features: Extraction, first: Models, final: Models, out: Path) -> None:
        with run_files(out) as folder:
            for name, settings in self.recipe.items():
                call(
                    tasks.save_model.with_options(task_run_name=f"save {name or settings.model}"),
                    settings=settings,
                    trained=[first[name], final[name]] if settings.step2.epochs else [first[name]],
                    out=out / name,
                    cache=self.cache,
                    extraction=features.made,
                )
            folder.write(out / CONFIG, encoded(to_toml(self.recipe)))

    def predict(self, corpora: Corpora, models: Models, splits: Sequence[str] = ()) -> Models:
        """By default, all the splits that are not for training."""
        given = {
            name: self._given(name, corpora, models) | {"splits": list(splits or corpora[name].value.predicted_splits)}
            for name in self.recipe
        }
        return self._cached("predict", tasks.predict, given)

    def score(self, corpora: Corpora, predictions: Models) -> Models:
        given = {
            name: {"corpus": corpora[name], "predictions": predictions[name], "meteor": settings.score.meteor}
            for name, settings in self.recipe.items()
        }
        return self._cached("score", tasks.score, given)

    def score_trials(self, corpus: Handle[Corpus], predictions: Models) -> Output:
        given = {"corpus": corpus, "predictions": list(predictions.values()), "meteor": self._first.score.meteor}
        return self._cached("score", tasks.score_trials, {ONLY: given})[ONLY].value

    def report(
        self,
        corpora: Corpora,
        models: Models,
        predictions: Models,
        scores: Models,
        out: Path,
        features: Extraction | None = None,
        first_phases: Models | None = None,
    ) -> dict[str, Results]:
        return {
            name: call(
                tasks.report.with_options(task_run_name=f"report {name or settings.model}"),
                predictions=predictions[name],
                scores=scores[name],
                out=out / name,
                cache=self.cache,
                extraction=features and features.made,
                first_phase=first_phases[name].value if first_phases else None,
                **self._given(name, corpora, models),
            ).value
            for name, settings in self.recipe.items()
        }

    def _given(self, name: str, corpora: Corpora, models: Models) -> dict[str, Any]:
        return {"settings": self.recipe[name], "corpus": corpora[name], "model": models.get(name)}

    def _cached(self, stage: Redo, task: Task[..., Output], arguments: Mapping[str, Mapping[str, Any]]) -> Models:
        """A call for each model, on the machine's workers. Scoring needs none, and is done here."""
        calls = [
            cached(task, f"{task.name} {name or self._first.model}", self.cache, **its)
            for name, its in arguments.items()
        ]
        for output in dict.fromkeys(map(stage_of, calls)):  # all before any runs, since several calls may share one
            hold(output.folder)
            if redoes(self.redo, stage):
                output.discard()
        results = [one.run() for one in calls] if stage == "score" else run_all(calls, self._first.machine)
        return dict(zip(arguments, results, strict=True))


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
