"""What a run will have to do, found without doing any of it. No torch here."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from reelcap.data.datasets.dataset import Dataset
from reelcap.data.errors import InputError
from reelcap.data.store.identity import Identity
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.identity import streams_of
from reelcap.pipeline.features.plan import Plan, manifest
from reelcap.pipeline.features.stored import Manifest
from reelcap.pipeline.model_folder.card import model_folder
from reelcap.pipeline.model_folder.trained_videos import hold_out_trained
from reelcap.pipeline.runs import stages
from reelcap.pipeline.runs.costs.cost import Cost
from reelcap.pipeline.settings.loading import Recipe
from reelcap.pipeline.settings.plugins import install
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.storage.sealed import Output, Redo, Stage, redoes
from reelcap.pipeline.weights.pretrained import lacks_pretrained

Pull = Callable[[Stage], None]
"""Brings a stage into the cache, if it was finished elsewhere."""


@dataclass(frozen=True)
class StagesLeft:
    """One model's stages after extraction that are not in the cache."""

    names: list[Redo]
    model: Output | None = None
    """The cached one, if no training is left."""
    next_stage: Stage | None = None
    """The next phase of training, if its key can be known yet. It may have been begun."""

    @property
    def phases(self) -> list[Redo]:
        """The stages among them that train."""
        return [name for name in self.names if name in ("train", "step2")]

    @property
    def needs_network(self) -> bool:
        return bool(set(self.names) - {"score"})


@dataclass(frozen=True)
class RunWork:
    """What is left of a run."""

    recipe: Recipe
    dataset: Dataset
    plan: Plan
    left: Mapping[str, StagesLeft]
    """By the model's name in the recipe."""
    scored: bool
    """False for a run that ends with training."""

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        dataset: Dataset,
        plan: Plan,
        cache: Path,
        redo: Redo | None,
        scored: bool = True,
        pull: Pull | None = None,
    ) -> "RunWork":
        left = {
            name: _stages_left(settings, dataset, plan, cache, redo, scored, pull) for name, settings in recipe.items()
        }
        return cls(recipe, dataset, plan, left, scored)

    @property
    def needs_network(self) -> bool:
        """Whether any extractor or captioner is left to run."""
        return bool(self.plan.groups) or any(left.needs_network for left in self.left.values())

    @property
    def uncounted(self) -> Cost:
        """A cost that gives only the numbers of videos."""
        return Cost("extract", len(self.plan.videos), len(self.plan.wanted), sized=False)

    def install_plugins(self) -> None:
        """Register the plug-ins of all the models, which a worker may lack."""
        install(plugin for settings in self.recipe.values() for plugin in settings.plugins)

    def planned_corpus(self, settings: Settings, widths: Mapping[Identity, int]) -> Corpus:
        """A model's corpus as it will be after extraction, except that its features cannot be read."""
        plan = self.plan
        failed = {failure.video: failure.reason for failure in plan.failed}
        keys = {video: plan.keys.get(video, video) for video in plan.videos if video not in failed}
        identities = [plan.identities[stream] for stream in streams_of(settings)]
        manifests = [Manifest(replace(identity, imported=False), widths[identity], keys) for identity in identities]
        return Corpus(self.dataset, manifests, failed, settings.extract.max_failed)


def _stages_left(
    settings: Settings, dataset: Dataset, plan: Plan, cache: Path, redo: Redo | None, scored: bool, pull: Pull | None
) -> StagesLeft:
    """The stages that one model lacks, found by following their keys through the cache until one is missing."""
    phases: list[Redo] = ["train", "step2"] if settings.step2.epochs else ["train"]
    names: list[Redo] = [*phases, "predict", "score"] if scored else phases
    identities = {plan.identities[stream] for stream in streams_of(settings)}
    growing_splits = {dataset.clips[clip.video].split for clip in plan.wanted if identities & set(clip.identities)}
    if growing_splits - {"test"} or lacks_pretrained(settings, cache):
        return StagesLeft(names)  # not even training's key can be known yet

    done: list[Output] = []
    stage = None
    with suppress(InputError):  # which the stage itself will raise
        corpus = Corpus(dataset, [manifest(plan, stream, cache) for stream in streams_of(settings)], {})
        if run := settings.train.start_from:
            hold_out_trained(corpus, model_folder(Path(run)), cache, settings.data.score_trained)
        for name in phases if growing_splits else names:
            stage = _stage(name, settings, corpus, done[-1] if done else None, cache)
            if pull and not redoes(redo, name):
                pull(stage)
            output = None if redoes(redo, name) else stage.output()
            if not output:
                break
            done.append(output)
    left = names[len(done) :]
    if len(done) >= len(phases):
        return StagesLeft(left, model=done[len(phases) - 1])
    return StagesLeft(left, next_stage=None if redoes(redo, left[0]) else stage)


def _stage(name: Redo, settings: Settings, corpus: Corpus, before: Output | None, cache: Path) -> Stage:
    """The stage of this name, given the output of the one before it."""
    if not before:
        return stages.train_stage(settings, corpus, cache)
    if name == "step2":
        return stages.step2_stage(settings, corpus, before, cache)
    if name == "predict":
        return stages.predict_stage(settings, corpus, before, corpus.predicted_splits, cache)
    return stages.score_stage(corpus, before, cache, settings.score.meteor)
