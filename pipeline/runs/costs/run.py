"""The cost of a run: its trials put together, and what each stage leaves on disk."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from reelcap.data.datasets.dataset import Dataset
from reelcap.data.ids import counted_note
from reelcap.data.store.identity import Identity
from reelcap.data.store.store import Store
from reelcap.data.video.filmstrips import USUAL_BYTES, filmstrip_path
from reelcap.pipeline.devices.gpus import gpus_for, one_gpu
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.identity import ask_network, streams_of
from reelcap.pipeline.features.plan import Plan, plan_dataset
from reelcap.pipeline.features.stored import Manifest
from reelcap.pipeline.metrics.java import java_available
from reelcap.pipeline.model_folder.settings import require_like_start
from reelcap.pipeline.runs.costs.absent_weights import AbsentWeights
from reelcap.pipeline.runs.costs.cost import Cost
from reelcap.pipeline.runs.costs.stages_left import StagesLeft, stages_left
from reelcap.pipeline.runs.recipe import all_streams, known_streams, shared_extraction, start_models
from reelcap.pipeline.settings.loading import Recipe
from reelcap.pipeline.settings.plugins import install
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.storage.folders import CHECKPOINT
from reelcap.pipeline.storage.sealed import Redo, redoes
from reelcap.pipeline.weights.locate import lacks_weights
from reelcap.pipeline.weights.word_vectors import DOWNLOAD_BYTES, UNPACKED_BYTES, find_vectors, vector_file

if TYPE_CHECKING:
    from reelcap.pipeline.runs.costs.extraction import ExtractionTrial
    from reelcap.pipeline.runs.costs.training import TrainingTrial

# What no trial covers, as it is on two cores: the start of torch, Prefect and Java, and scoring with the baselines.
_STARTING_SECONDS, _METEOR_SECONDS, _SCORING_SECONDS_A_CAPTION = 9.0, 10.0, 4e-4
# The small records, by what each is kept for.
_BYTES_A_RUN, _BYTES_AN_EPOCH, _BYTES_A_VIDEO, _BYTES_A_STORED_ROW, _BYTES_A_SCORED_CLIP = 45e3, 700, 500, 200, 600
_PHRASE_BYTES_A_CAPTION, _ATTENTION_BYTES = 60, 12
_CHECKPOINT_COPIES = 8
"""The weights, the best weights and Adam's two means; and the same again while the next checkpoint is written."""


@dataclass(frozen=True)
class RunWork:
    """What is left of a run."""

    recipe: Recipe
    dataset: Dataset
    plan: Plan
    left: Mapping[str, StagesLeft]
    scored: bool

    @classmethod
    def of(
        cls, recipe: Recipe, dataset: Dataset, plan: Plan, cache: Path, redo: Redo | None, scored: bool = True
    ) -> RunWork:
        left = {name: stages_left(one, dataset, plan, cache, redo, scored) for name, one in recipe.items()}
        return cls(recipe, dataset, plan, left, scored)

    @property
    def needs_trial(self) -> bool:
        return bool(self.plan.groups) or any(one.needs_network for one in self.left.values())

    @property
    def uncounted(self) -> Cost:
        """For when there can be no trial."""
        return Cost("extract", len(self.plan.videos), len(self.plan.wanted), seconds=None, sized=False)


def dry_run(recipe: Recipe, dataset: Dataset, cache: Path, redo: Redo | None) -> Cost:
    """No weights are fetched, and no features or stages are stored."""
    extract, machine = shared_extraction(recipe), next(iter(recipe.values())).machine
    named = {name for one in recipe.values() for name in (one.words.vectors, one.words.category_vectors) if name}
    for own in named - DOWNLOAD_BYTES.keys():
        vector_file(own, cache)  # which refuses one that is not there
    for settings in recipe.values():
        require_like_start(settings)
    options = {"redo": redoes(redo, "extract"), "preferred": known_streams(start_models(recipe)), "fetch": False}
    work = RunWork.of(
        recipe, dataset, plan_dataset(dataset, all_streams(recipe), extract, cache, **options), cache, redo
    )
    with TemporaryDirectory(prefix="reelcap-trial-") as scratch:
        absent, seeded = AbsentWeights(Path(scratch)), dict(recipe)
        for name in recipe:
            seeded[name] = absent.for_captioner(seeded[name], cache) if work.left[name].names else seeded[name]
            for stream in streams_of(recipe[name]):
                if work.plan.identities[stream] in work.plan.lacking and lacks_weights(
                    stream.name, seeded[name].extract, cache
                ):
                    seeded[name] = absent.for_extractor(stream.name, seeded[name])
        if absent.faults:
            cost = work.uncounted
        else:
            with one_gpu(machine.device if work.needs_trial else "cpu"):
                cost = run_cost(replace(work, recipe=seeded), cache, stood_in=bool(absent.sizes))
    vectors = {name: its for name, its in DOWNLOAD_BYTES.items() if name in named and not find_vectors(name, cache)}
    return replace(
        cost,
        downloads=absent.sizes | vectors,
        cache_bytes=cost.cache_bytes + sum(UNPACKED_BYTES.get(name, 0) for name in vectors),
        notes=cost.notes
        + absent.notes
        + ["The time is that of this machine alone, not of the cluster."] * bool(machine.ray_address),
    )


def run_cost(work: RunWork, cache: Path, stood_in: bool = False) -> Cost:
    """With `stood_in`, the recipe may name other weights than those that the plan is for."""
    start, plan, first = time.perf_counter(), work.plan, next(iter(work.recipe.values()))
    install(tuple(plugin for settings in work.recipe.values() for plugin in settings.plugins))
    widths = {identity: Store(cache, identity).width for identity in plan.identities.values()}
    stored = (filmstrip_path(cache, key) for key in islice(plan.keys.values(), 100))
    filmstrips = [path.stat().st_size for path in stored if path.is_file()]
    seconds, cache_bytes, out_bytes, checkpoint_bytes = defaultdict[str, float](float), 0.0, 0.0, 0.0
    seconds["start"] = _STARTING_SECONDS
    notes = counted_note("Videos that are known to fail", [failure.video for failure in plan.failed])
    if work.needs_trial:
        from reelcap.pipeline.runs.costs.training import try_training
    if plan.groups:
        extraction = _try_extraction(work, cache, stood_in)
        notes += counted_note("Videos that the trial could not read", extraction.unread)
        if not extraction.read_any:
            return replace(work.uncounted, notes=notes)
        gpus = len(gpus_for(first.extract.device))
        seconds["extract"] += extraction.seconds / max(1, min(first.machine.jobs or gpus, gpus))
        widths, filmstrips = widths | extraction.widths, filmstrips + extraction.filmstrip_bytes
    filmstrip_bytes = fmean(filmstrips or [USUAL_BYTES]) if plan.keys else 0
    for key, wanted in {one.key: one for one in plan.wanted}.items():
        cache_bytes += sum(4 * one.steps * widths[one] + _BYTES_A_STORED_ROW for one in wanted.identities)
        cache_bytes += 0 if filmstrip_path(cache, key).exists() else filmstrip_bytes + _BYTES_A_VIDEO

    for name, settings in work.recipe.items():
        left, corpus = work.left[name], _corpus(work, settings, widths)
        trial = try_training(settings, corpus, left.names, cache) if left.needs_network else None
        for stage, its in trial.seconds.items() if trial else ():
            seconds[stage] += its * (1 - _share_done(left) * (stage.replace(" ", "") == left.names[0]))
        if "score" in left.names:
            captions = sum(len(clip.captions) for clip in work.dataset.clips.values())
            meteor = settings.score.meteor and java_available()
            seconds["score"] += _METEOR_SECONDS * meteor + _SCORING_SECONDS_A_CAPTION * captions
        in_cache, in_out = _model_bytes(settings, corpus, left, trial, filmstrip_bytes, work.scored)
        cache_bytes, out_bytes = cache_bytes + in_cache, out_bytes + in_out
        if trial and sum(trial.seconds.values()) > settings.machine.checkpoint_seconds:
            checkpoint_bytes = max(checkpoint_bytes, _CHECKPOINT_COPIES * trial.weights_bytes)
    seconds["start"] += time.perf_counter() - start  # a run loads the same networks, and makes the same trial

    stops_early = any(one.train.patience and not work.left[name].model for name, one in work.recipe.items())
    return replace(
        work.uncounted,
        seconds=dict(seconds),
        at_most=stops_early or bool(first.machine.ray_address),
        cache_bytes=cache_bytes,
        out_bytes=out_bytes,
        checkpoint_bytes=checkpoint_bytes,
        sized=True,
        notes=notes,
    )


def _share_done(left: StagesLeft) -> float:
    """Of the next phase of training: by a checkpoint, or by a stage that made the same updates."""
    from reelcap.pipeline.training.checkpoint import share_done

    stages = (left.next_stage, *left.next_stage.earlier) if left.next_stage else ()
    return max((1.0 if stage.output() else share_done(stage.folder / CHECKPOINT) for stage in stages), default=0.0)


def _try_extraction(work: RunWork, cache: Path, stood_in: bool) -> ExtractionTrial:
    from reelcap.pipeline.features.networks import load_network
    from reelcap.pipeline.runs.costs.extraction import try_extraction

    settings, lacking, loaded = shared_extraction(work.recipe), work.plan.lacking, {}
    for stream, identity in work.plan.identities.items():
        if identity in lacking:
            tried = ask_network(stream, settings, cache) if stood_in else identity
            loaded[identity] = tried, load_network(tried, settings, cache)
    return try_extraction(work.plan.wanted, loaded, settings)


def _corpus(work: RunWork, settings: Settings, widths: Mapping[Identity, int]) -> Corpus:
    """As it will be after extraction, but that its features cannot be read."""
    failed = {failure.video: failure.reason for failure in work.plan.failed}
    keys = {video: work.plan.keys.get(video, video) for video in work.plan.videos if video not in failed}
    identities = [work.plan.identities[stream] for stream in streams_of(settings)]
    manifests = [Manifest(replace(one, imported=False), widths[one], keys) for one in identities]
    return Corpus(work.dataset, manifests, failed, settings.extract.max_failed)


def _model_bytes(
    settings: Settings, corpus: Corpus, left: StagesLeft, trial: TrainingTrial | None, filmstrip: float, scored: bool
) -> tuple[float, float]:
    """What one model's stages add to the cache, and what its run's folder holds."""
    training, shown = corpus.clips["train"], corpus.clips["test"] or corpus.clips["val"]
    model: float = _BYTES_AN_EPOCH * (settings.train.epochs + settings.step2.epochs)
    if left.model:
        model = sum(path.stat().st_size for path in left.model.folder.iterdir())
    elif trial:
        model += trial.weights_bytes + trial.tokenizer_bytes + 85 * len(training)
        if settings.train.keep_captions:
            model += sum(4 * trial.summary_width + _PHRASE_BYTES_A_CAPTION * len(one.captions) for one in training)
    attention = len(corpus.clips["test"]) * settings.steps * trial.caption_length if trial and trial.explains else 0
    in_cache = model * len({"train", "step2"}.intersection(left.names))
    in_cache += _ATTENTION_BYTES * attention * ("predict" in left.names)
    in_cache += _BYTES_A_SCORED_CLIP * (len(corpus.clips["val"]) + len(corpus.clips["test"])) * ("score" in left.names)
    # The report holds filmstrips and attention in base 64.
    report = 4 / 3 * (filmstrip * len(shown) + attention) + sum(len(one) + 4 for clip in shown for one in clip.captions)
    return in_cache, model + (_BYTES_A_RUN + report + _BYTES_A_SCORED_CLIP / 2 * len(shown)) * scored
