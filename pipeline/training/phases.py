"""Step 1 and step 2 from a corpus to a saved model."""

import json
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from torch.utils.tensorboard import SummaryWriter

from data.atomic import write_json
from data.errors import InputError
from data.text.words import tokenize
from models.captioner import Captioner
from models.search import Rules, beam_search
from pipeline.cache.files import CHECKPOINT, HISTORY, TENSORBOARD
from pipeline.captioning.consensus import Neighbours
from pipeline.captioning.saved_model import SavedModel
from pipeline.corpus import Corpus
from pipeline.devices import choose_device
from pipeline.features.bank import FeatureBank
from pipeline.features.stored import open_features
from pipeline.metrics.prepared import References
from pipeline.settings.records import Settings, TrainSettings
from pipeline.stages import OnStep
from pipeline.training.batches import draw_epoch
from pipeline.training.initialise import first_model
from pipeline.training.loop import Epoch, Trainer
from pipeline.training.losses import CheckForGaps, CrossEntropy, Objective


def train_step1(settings: Settings, corpus: Corpus, cache: Path, folder: Path, on_step: OnStep) -> None:
    for split in ("train", "val"):
        if not corpus.clips[split]:
            raise InputError(f"No video of the {split} split has features, so nothing can be trained.")
    torch.manual_seed(settings.seed)
    tokens = _tokens(corpus, "train")
    model, notes = first_model(settings, corpus, tokens, cache)
    bank = open_bank(model, settings, corpus, "train", cache)
    if settings.inputs.standardise and not settings.train.start_from:
        model.network.inputs.standardise(*bank.statistics())
    if settings.train.keep_captions:
        inputs = model.network.inputs.to(bank.device).eval()
        vectors = torch.cat([inputs(videos.streams).mean(dim=1).cpu() for videos in bank.batches()])
        model = replace(model, neighbours=Neighbours(vectors, list(tokens.values())))
    objective = CrossEntropy(settings.words.max_words, settings.train.label_smoothing)
    history = _fit(model, bank, tokens, objective, settings.train, settings, corpus, cache, folder, on_step)
    notes += _too_short(settings, corpus)
    write_json(folder / HISTORY, {"notes": notes, "epochs": [{"stage": "step 1", **epoch} for epoch in history]})


def _too_short(settings: Settings, corpus: Corpus) -> list[str]:
    """A preset's epochs are few steps on a small dataset. Its warm-up shows how many steps it was meant for."""
    train, captions = settings.train, [[()] * len(clip.captions) for clip in corpus.clips["train"]]
    if (steps := train.epochs * len(draw_epoch(captions, train, settings.seed, 0))) >= 4 * train.warmup_steps:
        return []
    return [
        f"Training was only {steps} steps, with a warm-up of {train.warmup_steps}, so the model learnt little. "
        "Raise train.epochs."
    ]


def train_step2(settings: Settings, corpus: Corpus, step1: Path, cache: Path, folder: Path, on_step: OnStep) -> None:
    torch.manual_seed(settings.seed)
    model, step2 = SavedModel.load(step1, torch.device("cpu")), settings.step2
    tokens = _tokens(corpus, "train")
    schedule = replace(
        settings.train, epochs=step2.epochs, learning_rate=step2.learning_rate, schedule="constant", warmup_steps=0
    )
    bank = open_bank(model, settings, corpus, "train", cache)
    objective = CheckForGaps(step2, References(tokens), model.vocabulary, Rules(settings.words.max_words))
    history = _fit(model, bank, tokens, objective, schedule, settings, corpus, cache, folder, on_step)
    record = json.loads((step1 / HISTORY).read_bytes())
    record["epochs"] += [{"stage": "step 2", **epoch} for epoch in history]
    write_json(folder / HISTORY, record)


def open_bank(model: SavedModel, settings: Settings, corpus: Corpus, split: str, cache: Path) -> FeatureBank:
    return FeatureBank(
        [open_features(manifest, cache) for manifest in corpus.manifests],
        {clip.id: model.category(clip.category) for clip in corpus.clips[split]},
        choose_device(settings.machine.device),
        settings.machine.resident_gigabytes * 1e9,
    )


def _tokens(corpus: Corpus, split: str) -> dict[str, list[list[str]]]:
    return {clip.id: [tokenize(caption) for caption in clip.captions] for clip in corpus.clips[split]}


def _validator(model: SavedModel, settings: Settings, corpus: Corpus, cache: Path) -> Callable[[Captioner], float]:
    bank, references = open_bank(model, settings, corpus, "val", cache), References(_tokens(corpus, "val"))

    @torch.no_grad()
    def greedy_cider(network: Captioner) -> float:
        captions: dict[str, list[str]] = {}
        for videos in bank.batches(128):
            found = beam_search(
                network, network.encode(videos.streams, videos.categories), Rules(settings.words.max_words)
            )
            captions |= {video: model.vocabulary.decode(f[0].words) for video, f in zip(videos.ids, found, strict=True)}
        return references.corpus_cider(captions)

    return greedy_cider


def _fit(
    model: SavedModel,
    bank: FeatureBank,
    tokens: dict[str, list[list[str]]],
    objective: Objective,
    schedule: TrainSettings,
    settings: Settings,
    corpus: Corpus,
    cache: Path,
    folder: Path,
    on_step: OnStep,
) -> list[Epoch]:
    if settings.words.category_vectors and model.network.inputs.categories is not None:
        model.network.inputs.categories.requires_grad_(False)
    captions = [[model.vocabulary.encode(caption) for caption in video] for video in tokens.values()]
    logs, logged = cache / TENSORBOARD / folder.name, 0
    shutil.rmtree(logs, ignore_errors=True)  # a resumed run logs its earlier epochs again

    with SummaryWriter(logs, flush_secs=10) as board:

        def log(done: int, total: int, history: list[Epoch]) -> None:
            nonlocal logged
            for epoch in history[logged:]:
                for name in epoch.keys() - {"epoch"}:
                    board.add_scalar(name, epoch[name], int(epoch["epoch"]))
            logged = len(history)
            on_step(done, total, history)

        history = Trainer(model.network.to(bank.device), objective, schedule).fit(
            bank,
            captions,
            _validator(model, settings, corpus, cache),
            seed=settings.seed,
            on_step=log,
            checkpoint_path=folder / CHECKPOINT,
            checkpoint_seconds=settings.machine.checkpoint_seconds,
        )
    model.save(folder)
    return history
