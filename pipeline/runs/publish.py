"""From the stages' outputs in the cache to the files of a run's folder."""

import base64
import filecmp
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reelcap.data.atomic import encoded, json_bytes
from reelcap.extractors.registry import hub_model
from reelcap.pipeline.captioning.backends.backend import cut_note
from reelcap.pipeline.captioning.backends.model import credit_of
from reelcap.pipeline.evaluation.advice import advice
from reelcap.pipeline.evaluation.baselines import Baselines
from reelcap.pipeline.evaluation.score_table import ScoreRow, score_rows
from reelcap.pipeline.features.copies import copies_note
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.stored import filmstrip
from reelcap.pipeline.metrics.scoring import Scores, said_once
from reelcap.pipeline.model_folder.card import CARD, CONFIG, WEIGHTS, ModelCard, card_with, model_files
from reelcap.pipeline.runs.folder import PROVENANCE, SCORE_OUTPUTS, run_files
from reelcap.pipeline.runs.provenance import Provenance
from reelcap.pipeline.runs.report.run_report import GalleryItem, Report, SplitResult, kept_epoch, report_page
from reelcap.pipeline.settings.loading import ONLY, to_toml
from reelcap.pipeline.settings.local_paths import placeholders, replaced
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.storage.folders import (
    BASELINES,
    CAPTIONS,
    COPIES,
    HISTORY,
    SCORES,
    TENSORBOARD,
    tensorboard_folders,
)
from reelcap.pipeline.storage.sealed import Output, read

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

    @property
    def score_rows(self) -> list[ScoreRow]:
        scored_videos = {split: counts["scored"] for split, counts in self.videos.items()}
        return score_rows(self.scores, scored_videos, self.baselines, self.copies)


def publish_model(settings: Settings, trained: list[Output], provenance: Provenance, folder: Path, cache: Path) -> None:
    """`trained` is the first phase's output, then the second's if there is one."""
    files: dict[Path, Path | bytes] = {folder / "model" / path.name: path for path in model_files(trained[-1].folder)}
    files[folder / HISTORY] = trained[-1].folder / HISTORY
    for phase, output in enumerate(trained, start=1):
        logs = (path for logged in tensorboard_folders(output.folder, cache) for path in logged.glob("*"))
        files |= {folder / TENSORBOARD / f"step{phase}" / path.name: path for path in logs}
    names = placeholders(settings.as_tables())
    files |= {
        folder / CONFIG: encoded(to_toml({ONLY: settings})),
        folder / "model" / CONFIG: encoded(to_toml({ONLY: settings}, lambda tables: replaced(tables, names))),
    }
    if names:
        files[folder / "model" / CARD] = card_with(trained[-1].folder, names)
    weights = folder / "model" / WEIGHTS
    with run_files(folder) as guard:
        guard.require_replaceable([*files, folder / PROVENANCE])
        if weights.exists() and not filecmp.cmp(weights, trained[-1].folder / WEIGHTS, shallow=False):
            # Or a run that stops early would leave another model's scores beside this one.
            guard.remove(folder / name for name in SCORE_OUTPUTS)
        for path, content in files.items():
            guard.write(path, content)
        guard.write(folder / PROVENANCE, json_bytes(provenance.record(settings, trained[-1], cache)))
        ours = [*guard.files_under(folder / "model"), *guard.files_under(folder / TENSORBOARD)]
        guard.remove(set(ours) - {path.absolute() for path in files})


def publish_scores(
    settings: Settings,
    corpus: Corpus,
    model: Output | None,
    predictions: Output,
    scored: Output,
    provenance: Provenance,
    folder: Path,
    cache: Path,
) -> Results:
    captions = read(predictions, CAPTIONS)
    scores = {split: Scores(**record) for split, record in read(scored, SCORES).items()}
    training = read(model, HISTORY) if model and (model.folder / HISTORY).is_file() else {"notes": [], "epochs": []}
    model_notes = [*(ModelCard.load(model.folder).notes if model else ()), *training["notes"], *corpus.notes]
    entries = [entry for split in captions.values() for entry in split.values()]
    model_notes += cut_note(sum("cut" in entry for entry in entries), len(entries))
    copies = read(scored, COPIES)
    model_notes += [copies_note(split, one["clips"], corpus.counts[split].scored) for split, one in copies.items()]
    baselines, videos = Baselines(**read(scored, BASELINES)), len(corpus.clips["train"])
    results = Results(
        folder,
        {split: result.values for split, result in scores.items()},
        {split: counts.to_json() for split, counts in corpus.counts.items()},
        corpus.failed,
        said_once([*model_notes, *(note for result in scores.values() for note in result.notes)]),
        baselines.scores,
        advice(settings, training, scores["val"], baselines, videos) if videos and "val" in scores else [],
        copies,
    )
    shown, last = list(captions)[-1], next(reversed(scores.values()), Scores({}, "none"))
    coco = [{"image_id": video, "caption": entry["caption"]} for video, entry in captions.get("test", {}).items()]
    metrics = (
        results.scores
        | {"version": METRICS_VERSION, "tokenizer": last.tokenizer, "language": last.language}
        | {"videos": results.videos}
        | {"failed": results.failed, "seeded_weights": [s.name for s in corpus.identities if s.seeded]}
        | {"notes": results.notes, "baselines": results.baselines, "advice": results.advice, "copies": copies}
    )
    gallery = [
        GalleryItem(
            clip.id,
            entry["caption"],
            clip.captions,
            scores[shown].per_video[clip.id]["CIDEr"] if clip.captions else None,
            filmstrip_of(clip.id, entry, corpus, cache),
            entry.get("words", ()),
            np.array(entry["attention"]) if "attention" in entry else None,
            entry.get("gates"),
        )
        for clip in corpus.clips[shown]
        for entry in [captions[shown][clip.id]]
    ]
    made = provenance.with_stages({"predict": predictions, "score": scored}).record(settings, model, cache)
    reads = ", ".join(hub_model(name) or name for name in settings.extractors)
    report = Report(
        title=f"{settings.model.upper()} on {reads}" if reads else credit_of(settings)["model"],
        splits={split: SplitResult(result, **results.videos[split]) for split, result in scores.items()},
        notes=model_notes,
        baselines=baselines,
        advice=results.advice,
        copies=copies,
        history=training["epochs"],
        kept_epoch=kept_epoch(training["epochs"], settings, training["notes"]),
        training_clips=videos if training["epochs"] else 0,
        provenance=made,
        failed=corpus.failed,
        settings_toml=to_toml({ONLY: settings}),
        gallery=gallery,
    )
    with run_files(folder) as guard:
        guard.require_replaceable(folder / name for name in SCORE_OUTPUTS)
        guard.write(folder / "predictions.json", json_bytes(coco))
        guard.write(folder / "metrics.json", json_bytes(metrics))
        guard.write(folder / PROVENANCE, json_bytes(made))
        guard.write(folder / "report.html", encoded(report_page(report)))
    return results


def filmstrip_of(clip: str, entry: dict, corpus: Corpus, cache: Path) -> bytes | None:
    stored = (filmstrip(manifest.videos[clip], cache) for manifest in corpus.manifests)
    return base64.b64decode(entry.get("filmstrip", "")) or next(filter(None, stored), None)
