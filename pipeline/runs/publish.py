"""From the stages' outputs in the cache to the files of a run's folder."""

import filecmp
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from data.atomic import write_json, write_text, written_aside
from extractors.registry import hub_model
from pipeline.baselines import Baselines
from pipeline.cache.files import BASELINES, CAPTIONS, COPIES, HISTORY, SCORES, TENSORBOARD
from pipeline.cache.sealed import Output, read
from pipeline.captioning.card import CONFIG, WEIGHTS, ModelCard, model_files
from pipeline.captioning.results import cut_note
from pipeline.corpus import Corpus
from pipeline.features.stored import filmstrip
from pipeline.load_settings import ONLY, to_toml
from pipeline.metrics.copies import copies_note
from pipeline.metrics.scoring import Scores
from pipeline.report.records import GalleryItem, Report, SplitResult
from pipeline.report.run_report import write_report
from pipeline.runs.advice import advice
from pipeline.runs.folder import SCORE_OUTPUTS
from pipeline.settings.records import Settings

METRICS_VERSION = 1


@dataclass(frozen=True)
class Results:
    """One model's run, as `metrics.json` has it."""

    folder: Path
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    videos: dict[str, dict[str, int]] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    baselines: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    """By split, baseline and metric."""
    advice: list[str] = field(default_factory=list)
    copies: dict[str, dict[str, dict]] = field(default_factory=dict)
    """By split: under `clips`, each copy of a training clip with its original; under `scores`, those of the rest."""


def publish_model(settings: Settings, trained: list[Output], folder: Path, cache: Path) -> None:
    """`trained` is the first phase's output, then the second's if there is one."""
    weights = folder / "model" / WEIGHTS
    if weights.exists() and not filecmp.cmp(weights, trained[-1].folder / WEIGHTS, shallow=False):
        for name in SCORE_OUTPUTS:  # or a run that stops early would leave another model's scores beside this one
            (folder / name).unlink(missing_ok=True)
    files = {path.name: path for path in model_files(trained[-1].folder)}
    earlier = model_files(folder / "model")
    for name, path in files.items():
        _copy(path, folder / "model" / name)
    for path in earlier:
        if path.name not in files:
            path.unlink()
    _copy(trained[-1].folder / HISTORY, folder / HISTORY)
    for place in (folder, folder / "model"):
        write_text(place / CONFIG, to_toml({ONLY: settings}))
    shutil.rmtree(folder / TENSORBOARD, ignore_errors=True)
    for phase, output in enumerate(trained, start=1):
        if (logs := cache / TENSORBOARD / output.folder.name).is_dir():
            shutil.copytree(logs, folder / TENSORBOARD / f"step{phase}")


def publish_scores(
    settings: Settings,
    corpus: Corpus,
    model: Output,
    predictions: Output,
    scored: Output,
    seconds: dict[str, float],
    folder: Path,
    cache: Path,
) -> Results:
    captions = read(predictions, CAPTIONS)
    scores = {split: Scores(**record) for split, record in read(scored, SCORES).items()}
    training = read(model, HISTORY) if (model.folder / HISTORY).is_file() else {"notes": [], "epochs": []}
    model_notes = [*ModelCard.load(model.folder).notes, *training["notes"], *corpus.notes]
    entries = [entry for split in captions.values() for entry in split.values()]
    model_notes += cut_note(sum("cut" in entry for entry in entries), len(entries))
    if settings.limit:
        model_notes.append(f"A pilot run on about {settings.limit:,} videos at most: scores cover only those.")
    copies = read(scored, COPIES)
    model_notes += [copies_note(split, one["clips"], corpus.counts[split].scored) for split, one in copies.items()]
    baselines, videos = Baselines(**read(scored, BASELINES)), len(corpus.clips["train"])
    results = Results(
        folder,
        {split: result.values for split, result in scores.items()},
        {split: counts.to_json() for split, counts in corpus.counts.items()},
        corpus.failed,
        list(dict.fromkeys([*model_notes, *(note for result in scores.values() for note in result.notes)])),
        baselines.scores,
        advice(settings, training, scores["val"], baselines, videos) if videos and "val" in scores else [],
        copies,
    )
    shown, last = list(captions)[-1], next(reversed(scores.values()), Scores({}, "none"))
    coco = [{"image_id": video, "caption": entry["caption"]} for video, entry in captions.get("test", {}).items()]
    write_json(folder / "predictions.json", coco)
    write_json(
        folder / "metrics.json",
        results.scores
        | {"version": METRICS_VERSION, "tokenizer": last.tokenizer, "language": last.language}
        | {"videos": results.videos}
        | {"failed": results.failed, "seeded_weights": [s.name for s in corpus.identities if s.seeded]}
        | {"notes": results.notes, "baselines": results.baselines, "advice": results.advice, "copies": copies},
    )
    gallery = [
        GalleryItem(
            clip.id,
            entry["caption"],
            clip.captions,
            scores[shown].per_video[clip.id]["CIDEr"] if clip.captions else None,
            next(filter(None, (filmstrip(manifest.videos[clip.id], cache) for manifest in corpus.manifests)), None),
            entry.get("words", ()),
            np.array(entry["attention"]) if "attention" in entry else None,
            entry.get("gates"),
        )
        for clip in corpus.clips[shown]
        for entry in [captions[shown][clip.id]]
    ]
    report = Report(
        title=f"{settings.model.upper()} on {', '.join(hub_model(name) or name for name in settings.extractors)}",
        splits={split: SplitResult(result, **results.videos[split]) for split, result in scores.items()},
        notes=model_notes,
        baselines=baselines,
        advice=results.advice,
        copies=copies,
        history=training["epochs"],
        stage_seconds=seconds | {"predict": predictions.seconds, "score": scored.seconds},
        failed=corpus.failed,
        settings_toml=to_toml({ONLY: settings}),
        gallery=gallery,
    )
    write_report(folder / "report.html", report)
    return results


def _copy(source: Path, target: Path) -> None:
    with written_aside(target) as aside:
        shutil.copyfile(source, aside)
