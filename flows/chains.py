"""The stages as chains of tasks, from which the flows are made."""

import threading
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from prefect import Task

from reelcap.data.addresses import Location
from reelcap.data.atomic import encoded
from reelcap.data.datasets.dataset import Dataset
from reelcap.data.errors import InputError
from reelcap.data.store.store import Store
from reelcap.flows import tasks
from reelcap.flows.display import artifacts
from reelcap.flows.display.progress import progress
from reelcap.flows.execution.handles import Call, Handle, call, collect, raise_error
from reelcap.flows.execution.parallel import most_tasks, require_device, run_all
from reelcap.flows.server.caching import cached, literal, stage_of
from reelcap.flows.server.pausing import discarded_before_pause, note_discarded
from reelcap.flows.tracking import tracker
from reelcap.flows.tracking.record import Record, SplitScores
from reelcap.pipeline.devices.made import Made
from reelcap.pipeline.features.checked_dataset import checked_again
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.groups import GroupResult
from reelcap.pipeline.features.identity import Stream, imported_steps, streams_of
from reelcap.pipeline.features.plan import Failure, Plan, merged, retire_wanted
from reelcap.pipeline.features.stored import Manifest
from reelcap.pipeline.log import log
from reelcap.pipeline.model_folder.card import CONFIG
from reelcap.pipeline.model_folder.settings import require_same_features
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
from reelcap.pipeline.storage.remote.remote_cache import RemoteCache, open_remote_cache
from reelcap.pipeline.storage.sealed import Output, Redo, Stage, redoes
from reelcap.pipeline.weights.locate import lacks_weights
from reelcap.pipeline.weights.unavailable import Invocation

T = TypeVar("T")
MOST_FAILURE_LINES = 20


@dataclass(frozen=True)
class Extraction:
    """What extraction did: how many videos it extracted, how many the store had already, and which failed."""

    extracted: int
    cached: int
    failed: list[Failure]
    manifests: dict[Stream, Handle[Manifest]] = field(repr=False)
    made: Made = field(repr=False)


ByModel = Mapping[str, Handle[Output]]
"""One stage's output for each model, by the model's name."""
Corpora = Mapping[str, Handle[Corpus]]
"""Each model's corpus, by the model's name."""


@dataclass(frozen=True)
class Stages:
    """The stages of one flow run, in their order. Each works for all the models, and gives results by their names."""

    recipe: Recipe
    cache: Path
    redo: Redo | None = None
    failed: dict[str, str] | None = None
    """Why each model failed, filled in as they do. Later stages leave those out. With None, one error ends the flow."""
    remote: RemoteCache | None = None

    @classmethod
    def of(cls, recipe: Recipe, cache: Path, redo: Redo | None, remote_cache: Location | None) -> "Stages":
        """The stages of a recipe, with the remote cache that is given or that the environment names, if any."""
        extractors = {name for settings in recipe.values() for name in settings.extractors}
        return cls(recipe, cache, redo, remote=open_remote_cache(remote_cache, cache, extractors))

    @property
    def shared_settings(self) -> Settings:
        """The first model's settings, for what all the models share, such as the dataset and the machine."""
        return next(iter(self.recipe.values()))

    def check_dataset(self, captions: Sequence[Location], videos: Location | None, **options: bool) -> Handle[Dataset]:
        """Load the dataset, and refuse it if it has a fault that would make the scores wrong."""
        settings = self.shared_settings
        arguments = {"captions": captions, "videos": videos, "limit": settings.limit, "settings": settings.data}
        return Call(tasks.check_dataset, {**arguments, "cache": self.cache, **options}).run()

    def download(self, videos: Dataset, invocation: Invocation, purpose: Purpose = "train") -> None:
        """Get what the stages need, before any of them starts. Features that the store holds need no weights."""
        needs = [
            replace(need, obtain=partial(self._obtain_if_extracting, need, videos)) if need.stream else need
            for need in needs_of_recipe(self.recipe, self.cache, purpose)
        ]
        obtain_all(needs, self.recipe, invocation, self.cache)

    def _obtain_if_extracting(self, need: Need, videos: Dataset) -> None:
        """Download an extractor's weights if the store lacks its features of any video, as planning it does."""
        extract = shared_extraction(self.recipe)
        if not need.stream or not lacks_weights(need.stream.name, extract, self.cache):
            return
        # The model's imported streams rule out the videos that they do not have.
        streams = streams_of(self.recipe[need.model])
        imports = [stream for stream in streams if imported_steps(stream.name, self.cache)]
        mirror = self.remote.features if self.remote else None
        tasks.plan.fn(videos, [need.stream, *imports], extract, self.cache, self._discards("extract"), mirror=mirror)

    def plan(self, videos: Handle[Dataset], trained: Mapping[str, Path] | None = None) -> Handle[Plan]:
        """List the features that the store lacks, for all the models' streams, and hold their stores against pruning.

        `trained` are the models' folders, if they exist already: the features must then be the ones that they know.
        By default those are the models that are to be fine-tuned.
        """
        earlier_models = start_models(self.recipe) if trained is None else trained
        planned = call(
            tasks.plan,
            videos=videos,
            streams=all_streams(self.recipe),
            settings=shared_extraction(self.recipe),
            cache=self.cache,
            redo=self._discards("extract"),
            preferred=known_streams(trained or start_models(self.recipe)),
            mirror=self.remote.features if self.remote else None,
        )
        identities = planned.value.identities
        for identity in identities.values():
            hold(Store(self.cache, identity).folder)
        for name, folder in earlier_models.items():
            require_same_features(folder, [identities[stream] for stream in streams_of(self.recipe[name])])
        return planned

    def estimate(self, dataset: Handle[Dataset], plan: Handle[Plan], out: Path, scored: bool = True) -> None:
        """Log the disk that the rest needs, and refuse if there is no room. Networks are sized where they will run."""
        pull = self.remote.stages.pull if self.remote else None
        work = RunWork.of(self.recipe, dataset.value, plan.value, self.cache, self.redo, scored, pull)
        if work.needs_network:
            sizing = Call(tasks.estimate, {"work": work, "cache": self.cache}, [plan])
            cost = run_all([sizing], self.shared_settings.machine)[0].value
        else:
            cost = disk_cost(work, self.cache)
        log.info(" ".join([cost.line, *cost.notes]))
        cost.require_room(self.cache, out)

    def extract(self, planned: Handle[Plan]) -> Extraction:
        """Extract what the plan lists, all the streams from one decode, and then list each stream's stored features."""
        start = time.monotonic()
        plan = planned.value
        if self._discards("extract"):
            retire_wanted(plan, self.cache)
            note_discarded("extract")
        with self.remote.uploading(plan.lacking) if self.remote else nullcontext():
            groups = _extract_groups(planned, shared_extraction(self.recipe), self.shared_settings.machine, self.cache)
        results = [group.value for group in groups]
        failed = [*plan.failed, *(failure for result in results for failure in result.failed)]
        _report_failures(failed, len(plan.videos))
        manifests = {}
        for stream in plan.identities:
            features = tasks.features.with_options(task_run_name=literal(f"features {stream.name} x{stream.steps}"))
            manifests[stream] = call(features, after=groups, plan=planned, stream=stream, cache=self.cache)
        extracted = sum(result.extracted for result in results)
        devices = [device for result in results for device in result.devices]
        stored = [manifest.value for manifest in manifests.values()]
        made = extraction_made(time.monotonic() - start, extracted, devices, stored, self.cache)
        if self.remote:
            self.remote.push_features({manifest.identity: manifest.videos.values() for manifest in stored})
        found_stored = sum(result.cached for result in results)
        return Extraction(extracted, plan.cached + found_stored, failed, manifests, made)

    def join(
        self, dataset: Handle[Dataset], features: Extraction, trained: Mapping[str, Path] | None = None
    ) -> Corpora:
        """Join the captions to each model's features.

        Clips that a `trained` model, or one that is to be fine-tuned, has learnt from are not scored.
        """
        if dataset.value.remote:
            dataset = replace(dataset, value=checked_again(dataset.value, self.cache))
        earlier_models = start_models(self.recipe) if trained is None else trained
        return {
            name: call(
                tasks.join,
                dataset=dataset,
                manifests=[features.manifests[stream] for stream in streams_of(settings)],
                failed={failure.video: failure.reason for failure in features.failed},
                max_failed=settings.extract.max_failed,
                model=earlier_models.get(name),
                cache=self.cache,
                score_trained=settings.data.score_trained,
            )
            for name, settings in self.recipe.items()
        }

    def train(self, corpora: Corpora) -> ByModel:
        """Train each model with cross-entropy."""
        if tracker.is_tracking():
            tracker.begin(self._record(name, corpora) for name in self.recipe if self._retrains(name))
        arguments = {name: {"settings": settings, "corpus": corpora[name]} for name, settings in self.recipe.items()}
        return self._run_cached("train", tasks.train, arguments)

    def step2(self, corpora: Corpora, models: ByModel) -> ByModel:
        """Train each model further, with the reward. One whose settings have no step 2 stays as it is."""
        arguments = {
            name: {"settings": settings, "corpus": corpora[name], "model": models[name]}
            for name, settings in self._without_failed(self.recipe).items()
            if settings.step2.epochs
        }
        return self._without_failed({**models, **self._run_cached("step2", tasks.step2, arguments)})

    def save(self, features: Extraction, first: ByModel, final: ByModel, out: Path) -> None:
        """Write each model and the settings to `out`. `first` are the models after step 1, and `final` after step 2."""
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

    def predict(self, corpora: Corpora, models: ByModel, splits: Sequence[str] = ()) -> ByModel:
        """Caption the clips of some splits with each model. By default those are all that are not for training."""
        arguments = {
            name: {
                "settings": settings,
                "corpus": corpora[name],
                "model": models[name],
                "splits": list(splits or corpora[name].value.predicted_splits),
            }
            for name, settings in self._without_failed(self.recipe).items()
        }
        return self._run_cached("predict", tasks.predict, arguments)

    def score(self, corpora: Corpora, predictions: ByModel) -> ByModel:
        """Score each model's predictions, and the baselines."""
        arguments = {
            name: {"corpus": corpora[name], "predictions": predictions[name], "meteor": settings.score.meteor}
            for name, settings in self.recipe.items()
        }
        return self._run_cached("score", tasks.score, arguments)

    def score_trials(self, corpus: Handle[Corpus], predictions: ByModel) -> Output:
        """Score all of a sweep's trials on one corpus, in one task."""
        meteor = self.shared_settings.score.meteor
        arguments = {"corpus": corpus, "predictions": list(predictions.values()), "meteor": meteor}
        return self._run_cached("score", tasks.score_trials, {ONLY: arguments})[ONLY].value

    def report(
        self,
        corpora: Corpora,
        models: ByModel,
        predictions: ByModel,
        scores: ByModel,
        out: Path,
        features: Extraction | None = None,
        first_phases: ByModel | None = None,
    ) -> dict[str, Results]:
        """Write each model's predictions, scores and report to `out`. An untrained model is not among `models`."""
        return {
            name: call(
                tasks.report.with_options(task_run_name=f"report {name or settings.model}"),
                settings=settings,
                corpus=corpora[name],
                model=models.get(name),
                predictions=predictions[name],
                scores=scores[name],
                out=out / name,
                cache=self.cache,
                extraction=features.made if features else None,
                first_phase=first_phases[name].value if first_phases else None,
            ).value
            for name, settings in self.recipe.items()
        }

    def track(self, corpora: Corpora, models: ByModel, scores: Mapping[str, SplitScores] | None = None) -> None:
        """Give MLflow, if it is in use, whatever it lacks of each model, which may have come from the cache."""
        if not tracker.is_tracking():
            return
        records = []
        for name in self.recipe:
            record = replace(
                self._record(name, corpora),
                status="FAILED" if name in (self.failed or ()) else "FINISHED",
                epochs=models[name].value.history if name in models else (),
                scores=(scores or {}).get(name, {}),
            )
            records.append(record)
        tracker.finish(records)

    def _record(self, name: str, corpora: Corpora) -> Record:
        settings = self.recipe[name]
        return Record.of(name or settings.model, settings, corpora[name].value, self.cache)

    def _retrains(self, name: str) -> bool:
        """Whether `--redo` has either phase of this model's training run again, and not merely resumed."""
        if discarded_before_pause("train") or discarded_before_pause("step2"):
            return False
        return redoes(self.redo, "step2" if self.recipe[name].step2.epochs else "train")

    def _run_cached(self, stage: Redo, task: Task[..., Output], by_model: Mapping[str, Mapping[str, Any]]) -> ByModel:
        """Run a cached task with each model's arguments, on the machine's workers. Scoring runs here."""
        calls = [
            cached(task, f"{task.name} {name or self.shared_settings.model}", self.cache, **arguments)
            for name, arguments in by_model.items()
        ]
        outputs = dict.fromkeys(map(stage_of, calls))
        for output in outputs:  # all before any runs, since several calls may share one
            hold(output.folder)
            if self._discards(stage):
                output.discard()
                if self.remote:
                    self.remote.stages.outdate(output)
            elif self.remote:
                self.remote.stages.pull(output)
        if self._discards(stage):
            note_discarded(stage)
        _log_reuse(task.name, outputs)
        if stage == "score":
            results = collect(enumerate(scoring.run for scoring in calls), self._push, raise_error)
        else:
            results = run_all(calls, self.shared_settings.machine, self._push, partial(self._fail, list(by_model)))
        if self.remote:  # where another worker won a race, its result has taken the place of ours
            results = [replace(result, value=Stage(result.value.folder).output() or result.value) for result in results]
        return dict(zip(self._without_failed(by_model), results, strict=True))

    def _discards(self, stage: Redo) -> bool:
        """Whether `redo` has this stage's results discarded. A run that is resumed does not discard its own work."""
        return redoes(self.redo, stage) and not discarded_before_pause(stage)

    def _push(self, output: Output) -> None:
        """Send a stage that has just finished to the remote cache, if there is one."""
        if self.remote:
            self.remote.stages.push(Stage(output.folder))

    def _fail(self, names: Sequence[str], position: int, error: Exception) -> None:
        """Record the error of the model at this position in `names`, if the others are to go on. Otherwise raise it."""
        if self.failed is None or isinstance(error, OSError):  # a failing disk is no fault of one model
            raise error
        reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        self.failed[names[position]] = reason
        log.warning(f"{names[position]} failed: {reason}")

    def _without_failed(self, by_model: Mapping[str, T]) -> dict[str, T]:
        return {name: value for name, value in by_model.items() if name not in (self.failed or ())}


def _log_reuse(task: str, stages: Collection[Stage]) -> None:
    """Say so if the cache already has the outputs of any of a task's stages."""
    reused = sum(1 for stage in stages if stage.output())
    if reused:
        result = "model" if task in ("train", "step 2") else "result"
        how_many = f"{reused} of {len(stages)} {result}s" if len(stages) > 1 else f"the {result}"
        log.info(f"{task}: reused {how_many} from the cache.")


def _extract_groups(
    plan: Handle[Plan], settings: ExtractSettings, machine: MachineSettings, cache: Path
) -> list[Handle[GroupResult]]:
    """Run the plan's groups as tasks on the extraction's device, with one count of the videos done."""
    groups = plan.value.groups
    if not groups:
        return []
    if machine.device != settings.device:  # else the extraction's own start tries it
        require_device(machine)
    machine = replace(machine, device=settings.device)
    total = len(plan.value.wanted)
    done = 0
    counting = threading.Lock()
    with most_tasks(machine, settings.group_size) as most, progress("extract") as update:
        if most:
            groups = merged(groups, most)

        def count(videos: int = 1) -> None:
            nonlocal done
            with counting:
                done = min(done + videos, total)  # a task that is tried again counts some videos twice
                update(done, total, f"{done:,} of {total:,} videos")

        def count_group(result: GroupResult) -> None:
            if machine.ray_address:  # from where no call for each video can reach us
                count(result.extracted + result.cached + len(result.failed))

        arguments = {"settings": settings, "cache": cache, "on_video": None if machine.ray_address else count}
        calls = []
        for number, group in enumerate(groups, start=1):
            task = tasks.extract.with_options(task_run_name=f"extract {number}/{len(groups)}")
            calls.append(Call(task, arguments | {"group": group}, after=[plan]))
        return run_all(calls, machine, count_group)


def _report_failures(failed: Sequence[Failure], videos: int) -> None:
    """Log the first of the videos that failed, out of so many in all, and list them in the UI."""
    for failure in failed[:MOST_FAILURE_LINES]:
        log.warning(f"{failure.message} Skipped; {len(failed)} of {videos} videos failed.")
    if len(failed) > MOST_FAILURE_LINES:
        log.warning(f"And {len(failed) - MOST_FAILURE_LINES:,} more videos failed.")
    artifacts.show_failures(failed)
