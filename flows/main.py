"""The flows from raw videos to a scored captioner, whole and in parts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from data.atomic import write_text
from data.settings import with_fields
from data.video.files import find_videos, settled
from flows import tasks
from flows.chains import (
    Extraction,
    check_dataset,
    evaluate_model,
    extract_features,
    join_features,
    require_downloads,
    train_models,
    training_corpora,
)
from flows.execution.handles import Handle, call
from flows.parameters import (
    Cache,
    CaptionField,
    Captions,
    Out,
    Overrides,
    Overwrite,
    Plugins,
    Preset,
    Redo,
    RunFolder,
    Settle,
    SomeCaptions,
    VideoField,
    VideoFolder,
    Videos,
    out_folder,
)
from flows.server.decorators import flow
from pipeline.cache.folders import cache_folder
from pipeline.cache.in_use import hold
from pipeline.cache.redo import require_among
from pipeline.cache.sealed import Output
from pipeline.captioning.card import model_folders
from pipeline.checked_dataset import fitted_dataset
from pipeline.corpus import Corpus
from pipeline.downloads import Request, untrained_request
from pipeline.load_settings import ONLY, Recipe, load_recipe, to_toml
from pipeline.log import log
from pipeline.plugins import load_plugins
from pipeline.runs.folder import MODEL_OUTPUTS, SCORE_OUTPUTS, claimed, run_identity
from pipeline.runs.model_settings import is_untrained, run_recipe, untrained_settings, with_start_revisions
from pipeline.runs.publish import Results
from pipeline.stages import saved_model, untrained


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
    video_field: VideoField = None,
    caption_field: CaptionField = None,
) -> dict[str, Results]:
    """From raw videos and their captions to a trained captioner, its scores and a report."""
    load_plugins(plugins or (), afresh=bool(redo))
    overrides = with_fields(overrides, video_field, caption_field)
    recipe, cache = with_start_revisions(load_recipe(preset, overrides)), cache_folder(cache)
    request = _request(preset, overrides)
    with _training(recipe, request, captions, videos, out_folder(out), cache, overwrite, redo, SCORE_OUTPUTS) as models:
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
    captions: SomeCaptions = None,
    video_field: VideoField = None,
    caption_field: CaptionField = None,
) -> Extraction:
    """Store the features of every video in a folder that does not have them yet."""
    require_among(redo, "extract")
    load_plugins(plugins or (), afresh=bool(redo))
    overrides = with_fields(overrides, video_field, caption_field)
    recipe, request, cache = load_recipe(preset, overrides), _request(preset, overrides), cache_folder(cache)
    models = list(recipe.values())
    if captions:
        dataset, _ = fitted_dataset(captions, videos, cache, models[0].limit, models[0].data, settle_seconds)
        for note in dataset.notes:
            log.warning(note)
        require_downloads(dataset, recipe, request, cache, redo, "extract")
        return extract_features(Handle(dataset), models, cache, redo)
    ids = {path: video for video, path in find_videos(videos).items()}
    whole, notes = settled(list(ids), settle_seconds)
    for note in notes:
        log.warning(note)
    files = {ids[path]: path for path in whole}
    require_downloads(files, recipe, request, cache, redo, "extract")
    return extract_features(files, models, cache, redo)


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
    video_field: VideoField = None,
    caption_field: CaptionField = None,
) -> Path:
    """Train a captioner and save it, without looking at the test split. Missing features are extracted first."""
    require_among(redo, "extract", "train", "step2")
    load_plugins(plugins or (), afresh=bool(redo))
    overrides = with_fields(overrides, video_field, caption_field)
    out, recipe = out_folder(out), with_start_revisions(load_recipe(preset, overrides))
    with _training(recipe, _request(preset, overrides), captions, videos, out, cache_folder(cache), overwrite, redo):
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
    video_field: VideoField = None,
    caption_field: CaptionField = None,
) -> dict[str, Results]:
    """Score a model on a dataset: its val and test splits, or all of it if it names no test split.

    Clips that the model was trained on are left out.
    """
    require_among(redo, "extract", "predict", "score")
    load_plugins(plugins or (), afresh=bool(redo))
    overrides = with_fields(overrides, video_field, caption_field)
    out, cache = out_folder(out), cache_folder(cache)
    trained = model_folders(Path(run)) if run and not is_untrained(run) else {}
    recipe = run_recipe(trained, overrides) or {ONLY: untrained_settings(overrides)}
    dataset = check_dataset(captions, videos, recipe, cache, for_training=False, keep_splits=not trained)
    if not trained:
        require_downloads(dataset.value, recipe, untrained_request(recipe[ONLY]), cache, redo, "evaluate")
    folders = trained or {ONLY: untrained(recipe[ONLY], cache).folder}
    if not trained:
        hold(folders[ONLY])
    models = {name: saved_model(folder, cache) for name, folder in folders.items()}
    identity = run_identity(recipe, dataset.value) | {
        f"the model {name}".strip(): m.digest[:12] for name, m in models.items()
    }
    with claimed(out, identity, _outputs(recipe, SCORE_OUTPUTS), overwrite):
        if trained:
            require_downloads(dataset.value, recipe, Request(str(run), overrides), cache, redo, "evaluate")
        extraction = extract_features(dataset, list(recipe.values()), cache, redo, list(folders.values()))
        seconds = {"extract": extraction.seconds}
        corpora = {name: join_features(dataset, extraction, recipe[name], cache, trained.get(name)) for name in recipe}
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
    request: Request,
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
        require_downloads(dataset.value, recipe, request, cache, redo)
        extraction = extract_features(dataset, models, cache, redo)
        corpora, results = training_corpora(dataset, extraction, recipe, cache), {}
        for name, phases in train_models(recipe, corpora, cache, redo).items():
            save = tasks.save_model.with_options(task_run_name=f"save {recipe[name].model}")
            seconds = dict(zip(("train", "step 2"), (phase.value.seconds for phase in phases), strict=False))
            folder = call(save, settings=recipe[name], trained=phases, out=out / name, cache=cache).value
            results[name] = _Trained(corpora[name], phases[-1], folder, {"extract": extraction.seconds} | seconds)
        write_text(out / "config.toml", to_toml(recipe))
        yield results


def _request(preset: str, overrides: Sequence[str]) -> Request:
    return Request(str(preset), overrides, lambda more: load_recipe(preset, [*overrides, *more]))


def _outputs(recipe: Recipe, names: tuple[str, ...]) -> list[str]:
    return [Path(model, name).as_posix() for model in recipe for name in names]
