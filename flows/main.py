"""The flows from raw videos to a scored captioner, whole and in parts."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from data.atomic import write_text
from data.datasets.dataset import Dataset
from data.video.files import find_videos
from flows import tasks
from flows.chains import (
    Extraction,
    check_dataset,
    evaluate_model,
    extract_features,
    join_features,
    require_downloads,
    train_models,
)
from flows.execution.handles import Handle, call
from flows.parameters import (
    Cache,
    Captions,
    Out,
    Overrides,
    Overwrite,
    Plugins,
    Preset,
    Redo,
    RunFolder,
    Settle,
    VideoFolder,
    Videos,
    out_folder,
)
from flows.server.decorators import flow
from pipeline.cache.folders import cache_folder
from pipeline.cache.redo import require_among
from pipeline.cache.sealed import Output
from pipeline.captioning.card import model_folders
from pipeline.corpus import Corpus
from pipeline.load_settings import Recipe, load_recipe, to_toml
from pipeline.log import log
from pipeline.plugins import load_plugins
from pipeline.runs.folder import MODEL_OUTPUTS, SCORE_OUTPUTS, claimed, run_identity
from pipeline.runs.model_settings import run_settings
from pipeline.runs.publish import Results
from pipeline.stages import saved_model


@flow(name="end-to-end")
def end_to_end(
    preset: Preset,
    captions: Captions,
    videos: Videos = None,
    out: Out = None,
    overrides: Overrides = None,
    cache: Cache = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
    redo: Redo = None,
) -> dict[str, Results]:
    """From raw videos and their captions to a trained captioner, its scores and a report."""
    load_plugins(plugins or (), afresh=bool(redo))
    recipe, cache = load_recipe(preset, overrides or ()), cache_folder(cache)
    with _training(recipe, captions, videos, out_folder(out), cache, overwrite, redo, SCORE_OUTPUTS) as models:
        return {
            name: evaluate_model(recipe[name], model.corpus, model.output, model.seconds, model.folder, cache, redo)
            for name, model in models.items()
        }


@flow(name="extract")
def extract(
    preset: Preset,
    videos: VideoFolder,
    overrides: Overrides = None,
    cache: Cache = None,
    settle_seconds: Settle = 0,
    plugins: Plugins = None,
    redo: Redo = None,
) -> Extraction:
    """Store the features of every video in a folder that does not have them yet."""
    require_among(redo, "extract")
    load_plugins(plugins or (), afresh=bool(redo))
    models = list(load_recipe(preset, overrides or ()).values())
    found = find_videos(videos)
    whole = {video: path for video, path in found.items() if not _changed_lately(path, settle_seconds)}
    if len(whole) < len(found):
        log.warning(f"Left for next time, since they may still be being copied: {len(found) - len(whole)} videos.")
    return extract_features(whole, models, cache_folder(cache), redo)


@flow(name="train")
def train(
    preset: Preset,
    captions: Captions,
    videos: Videos = None,
    out: Out = None,
    overrides: Overrides = None,
    cache: Cache = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
    redo: Redo = None,
) -> Path:
    """Train a captioner and save it, without looking at the test split. Missing features are extracted first."""
    require_among(redo, "extract", "train", "step2")
    load_plugins(plugins or (), afresh=bool(redo))
    out = out_folder(out)
    with _training(load_recipe(preset, overrides or ()), captions, videos, out, cache_folder(cache), overwrite, redo):
        return out


@flow(name="evaluate")
def evaluate(
    run: RunFolder,
    captions: Captions,
    videos: Videos = None,
    out: Out = None,
    overrides: Overrides = None,
    cache: Cache = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
    redo: Redo = None,
) -> dict[str, Results]:
    """Score a finished run's model on a dataset: its val and test splits, or all of it if it names no test split."""
    require_among(redo, "extract", "predict", "score")
    load_plugins(plugins or (), afresh=bool(redo))
    out, cache, folders = out_folder(out), cache_folder(cache), model_folders(run)
    recipe = {name: run_settings(folder, overrides or ()) for name, folder in folders.items()}
    models = {name: saved_model(folder, cache) for name, folder in folders.items()}
    dataset = check_dataset(captions, videos, recipe, cache, for_training=False)
    identity = run_identity(recipe, dataset.value) | {
        f"the model {name}".strip(): m.digest[:12] for name, m in models.items()
    }
    with claimed(out, identity, _outputs(recipe, SCORE_OUTPUTS), overwrite):
        extraction = extract_features(dataset, list(recipe.values()), cache, redo, list(folders.values()))
        seconds, corpora = {"extract": extraction.seconds}, _corpora(dataset, extraction, recipe)
        return {
            name: evaluate_model(recipe[name], corpora[name], Handle(models[name]), seconds, out / name, cache, redo)
            for name in recipe
        }


@dataclass(frozen=True)
class _Trained:
    corpus: Handle[Corpus]
    output: Handle[Output]
    folder: Path
    seconds: dict[str, float]


@contextmanager
def _training(
    recipe: Recipe,
    captions: list[Path],
    videos: Path | None,
    out: Path,
    cache: Path,
    overwrite: bool,
    redo: Redo,
    later_outputs: tuple[str, ...] = (),
) -> Iterator[dict[str, _Trained]]:
    """Check, extract, train and save; `out` is still held while the caller goes on to write `later_outputs`."""
    models = list(recipe.values())
    dataset = check_dataset(captions, videos, recipe, cache)
    outputs = ["config.toml", *_outputs(recipe, MODEL_OUTPUTS + later_outputs)]
    with claimed(out, run_identity(recipe, dataset.value), outputs, overwrite):
        require_downloads(models, cache)
        extraction = extract_features(dataset, models, cache, redo)
        corpora, results = _corpora(dataset, extraction, recipe), {}
        for name, phases in train_models(recipe, corpora, cache, redo).items():
            save = tasks.save_model.with_options(task_run_name=f"save {recipe[name].model}")
            seconds = dict(zip(("train", "step 2"), (phase.value.seconds for phase in phases), strict=False))
            folder = call(save, settings=recipe[name], trained=phases, out=out / name, cache=cache).value
            results[name] = _Trained(corpora[name], phases[-1], folder, {"extract": extraction.seconds} | seconds)
        write_text(out / "config.toml", to_toml(recipe))
        yield results


def _changed_lately(path: Path, seconds: float) -> bool:
    """By the change time, which copying tools cannot set back as they do the modification time."""
    try:
        return seconds > 0 and time.time() - path.stat().st_ctime < seconds
    except OSError:
        return False  # the plan reports it


def _corpora(dataset: Handle[Dataset], extraction: Extraction, recipe: Recipe) -> dict[str, Handle[Corpus]]:
    return {name: join_features(dataset, extraction, settings) for name, settings in recipe.items()}


def _outputs(recipe: Recipe, names: tuple[str, ...]) -> list[str]:
    return [Path(model, name).as_posix() for model in recipe for name in names]
