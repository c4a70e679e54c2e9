"""From the stages' outputs in the cache to the files of a run's folder."""

import base64
import filecmp
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from reelcap.data.addresses import Location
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

    folder: Location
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
    """Write a model, its settings and its logs into its run's folder, in place of any earlier model's.

    `trained` is the first phase's output, then the second's if there is one.
    """
    final = trained[-1]
    files = _model_outputs(settings, trained, folder, cache)
    weights = folder / "model" / WEIGHTS
    with run_files(folder) as guard:
        guard.require_replaceable([*files, folder / PROVENANCE])
        if weights.exists() and not filecmp.cmp(weights, final.folder / WEIGHTS, shallow=False):
            # Or a run that stops early would leave another model's scores beside this one.
            guard.remove(folder / name for name in SCORE_OUTPUTS)
        for path, content in files.items():
            guard.write(path, content)
        guard.write(folder / PROVENANCE, json_bytes(provenance.record(settings, final, cache)))
        ever_written = {*guard.files_under(folder / "model"), *guard.files_under(folder / TENSORBOARD)}
        guard.remove(ever_written - {path.absolute() for path in files})


def _model_outputs(settings: Settings, trained: list[Output], folder: Path, cache: Path) -> dict[Path, Path | bytes]:
    """For each file that training leaves in a run's folder: its content, or the file to copy.

    Within `model/`, which users pass on, placeholders stand for this machine's paths.
    """
    final = trained[-1].folder
    files: dict[Path, Path | bytes] = {folder / "model" / path.name: path for path in model_files(final)}
    files[folder / HISTORY] = final / HISTORY
    for phase, output in enumerate(trained, start=1):
        for logs in tensorboard_folders(output.folder, cache):
            files |= {folder / TENSORBOARD / f"step{phase}" / path.name: path for path in logs.glob("*")}
    names = placeholders(settings.as_tables())
    files[folder / CONFIG] = encoded(to_toml({ONLY: settings}))
    files[folder / "model" / CONFIG] = encoded(to_toml({ONLY: settings}, lambda tables: replaced(tables, names)))
    if names:
        files[folder / "model" / CARD] = card_with(final, names)
    return files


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
    """Write a run's predictions, metrics, provenance and report. `model` is None for one that was not trained here."""
    run = _ScoredRun.read(settings, corpus, model, predictions, scored)
    results = run.results(folder)
    made = provenance.with_stages({"predict": predictions, "score": scored}).record(settings, model, cache)
    report = run.report(results, made, cache)
    with run_files(folder) as guard:
        guard.require_replaceable(folder / name for name in SCORE_OUTPUTS)
        guard.write(folder / "predictions.json", json_bytes(run.coco_predictions()))
        guard.write(folder / "metrics.json", json_bytes(run.metrics(results)))
        guard.write(folder / PROVENANCE, json_bytes(made))
        guard.write(folder / "report.html", encoded(report_page(report)))
    return results


@dataclass(frozen=True)
class _ScoredRun:
    """What the stages of one model's run have left in the cache, from which its files are made."""

    settings: Settings
    corpus: Corpus
    history: dict[str, Any]
    """As in history.json. It has no epochs if the model was not trained in this run."""
    captions: dict[str, dict[str, dict]]
    """The predict stage's entries, by split and clip."""
    scores: dict[str, Scores]
    baselines: Baselines
    copies: dict[str, dict[str, dict]]
    notes: list[str]
    """All but those of the scoring itself."""

    @classmethod
    def read(
        cls, settings: Settings, corpus: Corpus, model: Output | None, predictions: Output, scored: Output
    ) -> "_ScoredRun":
        history: dict[str, Any] = {"notes": [], "epochs": []}
        if model and (model.folder / HISTORY).is_file():
            history = read(model, HISTORY)
        captions = read(predictions, CAPTIONS)
        copies = read(scored, COPIES)
        entries = [entry for split in captions.values() for entry in split.values()]
        notes = list(ModelCard.load(model.folder).notes) if model else []
        notes += history["notes"] + corpus.notes
        notes += cut_note(sum("cut" in entry for entry in entries), len(entries))
        notes += [copies_note(split, copies[split]["clips"], corpus.counts[split].scored) for split in copies]
        scores = {split: Scores(**record) for split, record in read(scored, SCORES).items()}
        return cls(settings, corpus, history, captions, scores, Baselines(**read(scored, BASELINES)), copies, notes)

    def results(self, folder: Path) -> Results:
        training_clips = len(self.corpus.clips["train"])
        next_steps = []
        if training_clips and "val" in self.scores:
            next_steps = advice(self.settings, self.history, self.scores["val"], self.baselines, training_clips)
        scoring_notes = [note for scores in self.scores.values() for note in scores.notes]
        return Results(
            folder,
            scores={split: scores.values for split, scores in self.scores.items()},
            videos={split: counts.to_json() for split, counts in self.corpus.counts.items()},
            failed=self.corpus.failed,
            notes=said_once(self.notes + scoring_notes),
            baselines=self.baselines.scores,
            advice=next_steps,
            copies=self.copies,
        )

    def coco_predictions(self) -> list[dict[str, str]]:
        """The content of predictions.json: the test split's captions, in COCO's form."""
        entries = self.captions.get("test", {})
        return [{"image_id": clip, "caption": entry["caption"]} for clip, entry in entries.items()]

    def metrics(self, results: Results) -> dict[str, object]:
        """The content of metrics.json."""
        last_split = next(reversed(self.scores.values()), Scores({}, tokenizer="none"))
        return {
            **results.scores,
            "version": METRICS_VERSION,
            "tokenizer": last_split.tokenizer,
            "language": last_split.language,
            "videos": results.videos,
            "failed": results.failed,
            "seeded_weights": [identity.name for identity in self.corpus.identities if identity.seeded],
            "notes": results.notes,
            "baselines": results.baselines,
            "advice": results.advice,
            "copies": results.copies,
        }

    def report(self, results: Results, provenance: dict, cache: Path) -> Report:
        """All that report.html shows."""
        settings = self.settings
        epochs = self.history["epochs"]
        streams = ", ".join(hub_model(name) or name for name in settings.extractors)
        return Report(
            title=f"{settings.model.upper()} on {streams}" if streams else credit_of(settings)["model"],
            splits={split: SplitResult(scores, **results.videos[split]) for split, scores in self.scores.items()},
            notes=self.notes,
            baselines=self.baselines,
            advice=results.advice,
            copies=self.copies,
            history=epochs,
            kept_epoch=kept_epoch(epochs, settings, self.history["notes"]),
            training_clips=len(self.corpus.clips["train"]) if epochs else 0,
            provenance=provenance,
            failed=self.corpus.failed,
            settings_toml=to_toml({ONLY: settings}),
            gallery=self._gallery(cache),
        )

    def _gallery(self, cache: Path) -> list[GalleryItem]:
        """Each clip of the last split that was predicted, with its caption and its frames."""
        split = list(self.captions)[-1]
        items = []
        for clip in self.corpus.clips[split]:
            entry = self.captions[split][clip.id]
            item = GalleryItem(
                clip.id,
                entry["caption"],
                clip.captions,
                cider=self.scores[split].per_video[clip.id]["CIDEr"] if clip.captions else None,
                filmstrip=filmstrip_of(clip.id, entry, self.corpus, cache),
                words=entry.get("words", ()),
                attention=np.array(entry["attention"]) if "attention" in entry else None,
                gates=entry.get("gates"),
            )
            items.append(item)
        return items


def filmstrip_of(clip: str, entry: dict, corpus: Corpus, cache: Path) -> bytes | None:
    """A clip's filmstrip as JPEG: that in its `entry` of the predictions, or else the one beside its features."""
    if entry.get("filmstrip"):
        return base64.b64decode(entry["filmstrip"])
    for manifest in corpus.manifests:
        if stored := filmstrip(manifest.videos[clip], cache):
            return stored
    return None
