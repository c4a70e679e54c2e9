"""Which of a model's stages a run will have to do, found without doing any of them. No torch here."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from reelcap.data.datasets.dataset import Dataset
from reelcap.data.errors import InputError
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.identity import streams_of
from reelcap.pipeline.features.plan import Plan, manifest
from reelcap.pipeline.model_folder.card import model_folder
from reelcap.pipeline.model_folder.trained_videos import hold_out_trained
from reelcap.pipeline.runs import stages
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.storage.sealed import Output, Redo, Stage, redoes
from reelcap.pipeline.weights.pretrained import find_pretrained, pretrained_of


@dataclass(frozen=True)
class StagesLeft:
    names: list[Redo]
    model: Output | None = None
    """The cached one, if no training is left."""
    next_stage: Stage | None = None
    """The first of them, if its key can be known yet. It may have been begun."""

    @property
    def needs_network(self) -> bool:
        return bool(set(self.names) - {"score"})


def stages_left(
    settings: Settings, dataset: Dataset, plan: Plan, cache: Path, redo: Redo | None, scored: bool = True
) -> StagesLeft:
    """After extraction. Without `scored`, the run ends with training."""
    phases: list[Redo] = ["train", "step2"] if settings.step2.epochs else ["train"]
    names: list[Redo] = [*phases, "predict", "score"] if scored else phases
    identities = {plan.identities[stream] for stream in streams_of(settings)}
    growing = {dataset.clips[one.video].split for one in plan.wanted if identities.intersection(one.identities)}
    if growing - {"test"} or (pretrained_of(settings) and not find_pretrained(settings, cache)):
        return StagesLeft(names)

    done, stage = list[Output](), None
    with suppress(InputError):  # which the stage itself will raise
        corpus = Corpus(dataset, [manifest(plan, stream, cache) for stream in streams_of(settings)], {})
        if run := settings.train.start_from:
            hold_out_trained(corpus, model_folder(Path(run)), cache, settings.data.score_trained)
        for name in phases if growing else names:
            stage = _stage(name, settings, corpus, done[-1] if done else None, cache)
            if redoes(redo, name) or not (output := stage.output()):
                break
            done.append(output)
    left, model = names[len(done) :], done[len(phases) - 1] if len(done) >= len(phases) else None
    return StagesLeft(left, model, None if model or redoes(redo, left[0]) else stage)


def _stage(name: Redo, settings: Settings, corpus: Corpus, before: Output | None, cache: Path) -> Stage:
    if not before:
        return stages.train_stage(settings, corpus, cache)
    if name == "step2":
        return stages.step2_stage(settings, corpus, before, cache)
    if name == "predict":
        return stages.predict_stage(settings, corpus, before, corpus.predicted_splits, cache)
    return stages.score_stage(corpus, before, cache, settings.score.meteor)
