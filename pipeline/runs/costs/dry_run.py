"""A dry run: the time, the disk and the downloads of what is left of a run, from a short trial on this machine."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from reelcap.data.datasets.dataset import Dataset
from reelcap.data.ids import counted_note
from reelcap.pipeline.devices.gpus import gpus_for, one_gpu
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.plan import plan_dataset
from reelcap.pipeline.metrics.java import java_available
from reelcap.pipeline.needs import Need, needs_of_recipe
from reelcap.pipeline.runs.costs.absent_weights import AbsentWeights
from reelcap.pipeline.runs.costs.cost import Cost
from reelcap.pipeline.runs.costs.disk import disk_cost_of_widths, feature_widths, known_failures_note
from reelcap.pipeline.runs.costs.work_left import RunWork, StagesLeft
from reelcap.pipeline.runs.recipe import all_streams, known_streams, shared_extraction, start_models
from reelcap.pipeline.settings.loading import Recipe
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.storage.folders import CHECKPOINT
from reelcap.pipeline.storage.sealed import Redo, Stage, redoes

# What no trial covers, as it is on two cores: the start of torch, Prefect and Java, and scoring with the baselines.
_STARTING_SECONDS = 9.0
_METEOR_SECONDS = 10.0
_SCORING_SECONDS_A_CAPTION = 4e-4


def dry_run(recipe: Recipe, dataset: Dataset, cache: Path, redo: Redo | None) -> Cost:
    """The cost of what is left of a run. No weights are fetched, and no features or stages are stored."""
    needs = needs_of_recipe(recipe, cache)
    # Finding word vectors refuses a file that is not there.
    vectors = {need.weights.name: need.weights for need in needs if not need.is_network and not need.weights.find()}
    plan = plan_dataset(
        dataset,
        all_streams(recipe),
        shared_extraction(recipe),
        cache,
        redo=redoes(redo, "extract"),
        preferred=known_streams(start_models(recipe)),
        fetch=False,
    )
    cost = _cost_with_stand_ins(RunWork.of(recipe, dataset, plan, cache, redo), needs, cache)
    return replace(
        cost,
        downloads=cost.downloads | {name: weights.download_bytes for name, weights in vectors.items()},
        cache_bytes=cost.cache_bytes + sum(weights.unpacked_bytes for weights in vectors.values()),
    )


def _cost_with_stand_ins(work: RunWork, needs: Sequence[Need], cache: Path) -> Cost:
    """The cost from a trial in which seeded weights stand in for absent networks. Those are its downloads."""
    machine = next(iter(work.recipe.values())).machine
    recipe = dict(work.recipe)
    with TemporaryDirectory(prefix="reelcap-trial-") as scratch:
        absent = AbsentWeights(Path(scratch))
        for need in needs:
            if need.stream:
                is_tried = work.plan.identities[need.stream] in work.plan.lacking
            else:
                is_tried = need.is_network and bool(work.left[need.model].names)
            if is_tried:
                recipe[need.model] = absent.with_stand_in(need.weights, recipe[need.model])
        if absent.faults:
            cost = replace(work.uncounted, seconds=None)
        else:
            with one_gpu(machine.device if work.needs_network else "cpu"):
                cost = _timed_cost(replace(work, recipe=recipe), cache, stood_in=bool(absent.sizes))
    notes = cost.notes + absent.notes
    if work.dataset.remote and work.plan.groups:
        notes.append("The time and the disk leave out the downloads of videos.")
    if machine.ray_address:
        notes.append("The time is that of this machine alone, not of the cluster.")
    return replace(cost, downloads=absent.sizes, notes=notes)


def _timed_cost(work: RunWork, cache: Path, stood_in: bool) -> Cost:
    """The disk and the time of each stage that is left. With `stood_in`, the recipe may name stand-in weights."""
    start = time.perf_counter()
    work.install_plugins()
    widths = feature_widths(work, cache, stood_in)
    seconds = defaultdict(float, start=_STARTING_SECONDS + time.perf_counter() - start)
    notes = known_failures_note(work.plan)
    new_filmstrips: list[int] = []
    machine = next(iter(work.recipe.values())).machine
    if work.plan.groups:
        from reelcap.pipeline.runs.costs.extraction import try_extraction

        extract = shared_extraction(work.recipe)
        trial = try_extraction(work.plan, extract, cache, stood_in)
        notes += counted_note("Videos that the trial could not read", trial.unread)
        if not trial.read_any:
            return replace(work.uncounted, seconds=None, notes=notes)
        gpus = len(gpus_for(extract.device))
        tasks_at_once = min(machine.jobs or gpus, gpus)
        seconds["extract"] = trial.seconds / max(1, tasks_at_once)
        new_filmstrips = trial.filmstrip_bytes

    start = time.perf_counter()
    disk = disk_cost_of_widths(work, widths, cache, new_filmstrips)
    seconds["start"] += time.perf_counter() - start  # a real run sizes its disk too
    for name, settings in work.recipe.items():
        left = work.left[name]
        corpus = work.planned_corpus(settings, widths)
        for stage, stage_seconds in _network_seconds(settings, corpus, left, cache).items():
            seconds[stage] += stage_seconds
        if "score" in left.names:
            seconds["score"] += _scoring_seconds(settings, work.dataset)
    stops_early = any(settings.train.patience and work.left[name].phases for name, settings in work.recipe.items())
    return replace(disk, seconds=dict(seconds), at_most=stops_early or bool(machine.ray_address), notes=notes)


def _network_seconds(settings: Settings, corpus: Corpus, left: StagesLeft, cache: Path) -> dict[str, float]:
    """By stage, the seconds that are left of one model's training and prediction."""
    if not left.needs_network:
        return {}
    from reelcap.pipeline.runs.costs.training import try_training

    seconds = try_training(settings, corpus, left.names, cache)
    if left.next_stage:
        seconds[left.names[0]] *= 1 - _share_done(left.next_stage)
    return {"step 2" if stage == "step2" else stage: figure for stage, figure in seconds.items()}


def _share_done(phase: Stage) -> float:
    """How much of a phase of training is done: by its checkpoint, or by a stage that made the same updates."""
    from reelcap.pipeline.training.checkpoint import share_done

    return max(1.0 if stage.output() else share_done(stage.folder / CHECKPOINT) for stage in (phase, *phase.earlier))


def _scoring_seconds(settings: Settings, dataset: Dataset) -> float:
    seconds = _SCORING_SECONDS_A_CAPTION * sum(len(clip.captions) for clip in dataset.clips.values())
    if settings.score.meteor and java_available():
        seconds += _METEOR_SECONDS
    return seconds
