"""Training's two phases, each from a corpus to a saved model. Settings and outputs call them step 1 and step 2."""

import json
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import safetensors.torch
import torch

from reelcap.data.atomic import write_json, written_aside
from reelcap.data.datasets.check import FEW_VIDEOS
from reelcap.data.errors import InputError
from reelcap.data.text.words import scored_text
from reelcap.models.captioner import Captioner
from reelcap.models.inputs import Inputs
from reelcap.models.registry import CAPTIONERS
from reelcap.models.rules import Rules
from reelcap.models.search import beam_search
from reelcap.pipeline.devices.choice import choose_device, training_dtype
from reelcap.pipeline.devices.made import record_device, record_earlier_seconds
from reelcap.pipeline.devices.resources import if_out_of_memory
from reelcap.pipeline.features.copies import training_sources
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.stored import open_features
from reelcap.pipeline.log import log
from reelcap.pipeline.metrics.prepared import References
from reelcap.pipeline.metrics.shared_phrases import SharedPhrases
from reelcap.pipeline.model_folder.card import WEIGHTS
from reelcap.pipeline.model_folder.consensus import Neighbours
from reelcap.pipeline.model_folder.saved_model import SavedModel, require_finite, save_weights
from reelcap.pipeline.progress import Epoch, OnUpdate
from reelcap.pipeline.settings.records import Settings, TrainSettings
from reelcap.pipeline.storage.folders import CHECKPOINT, HISTORY, OWN_WEIGHTS
from reelcap.pipeline.storage.sealed import Stage, read
from reelcap.pipeline.training.batches import Caption, Draw, draw_epoch, load_batches
from reelcap.pipeline.training.by_heart import by_heart_note
from reelcap.pipeline.training.feeding.bank import FeatureBank
from reelcap.pipeline.training.initialise import initialise, training_captions
from reelcap.pipeline.training.loop import Trainer
from reelcap.pipeline.training.losses import CheckForGaps, CrossEntropy, Objective
from reelcap.pipeline.training.scales import stream_scales
from reelcap.pipeline.training.tensorboard_log import logged
from reelcap.pipeline.training.verdicts import Verdict, judge_fine_tuning, judge_step2

LOSS_CAPTIONS = 4
"""Of each validation clip, for the validation loss."""
_SMALLER = "lower train.batch_size or machine.resident_gigabytes, or turn machine.cuda_graphs off"
_PLACES = {"device": "kept on the GPU", "host": "kept in memory", "store": "read from the store for each batch"}


@dataclass(frozen=True)
class Training:
    settings: Settings
    corpus: Corpus
    cache: Path
    folder: Path
    """Where the checkpoint, the model and its history go."""
    on_update: OnUpdate
    on_loaded: Callable[[], None] = lambda: None
    """Called when the files that the model starts from have been read, and before any checkpoint is saved."""
    earlier: Sequence[Stage] = ()
    """Other stages that make the same updates."""

    @if_out_of_memory("Training", _SMALLER)
    def first_phase(self) -> None:
        settings = self.settings
        for split in ("train", "val"):
            if not self.corpus.clips[split]:
                raise InputError(f"No video of the {split} split has features, so nothing can be trained.")
        torch.manual_seed(settings.seed)
        beginning = initialise(settings, self.corpus, self.cache)
        model = beginning.model
        inputs = model.network.to(choose_device(settings.machine.device)).inputs.eval()
        bank = self._bank(model, "train")
        scaling = self._scale(inputs, bank)
        for note in scaling:
            log.warning(note)
        if settings.train.keep_captions:
            model = replace(model, neighbours=self._neighbours(model, bank))
        objective = CrossEntropy(model.card.max_words(settings), settings.train.label_smoothing)
        fine_tunes = bool(settings.train.start_from or CAPTIONERS[settings.model].pretrained)
        # Not on a few validation clips, where luck could throw away all that was learnt.
        competes = settings.train.keep_epoch == "best" and len(self.corpus.clips["val"]) >= FEW_VIDEOS
        judge = partial(judge_fine_tuning, competes=competes) if fine_tunes else None
        history, findings = self._fit(model, bank, beginning.captions, objective, settings.train, "step 1", judge)
        notes = beginning.notes + scaling + _too_short(settings, beginning.captions) + findings
        if model.neighbours and model.neighbours.is_empty:
            notes.append("Consensus changes nothing here: it uses only phrases that two training videos share.")
        epochs = [{"stage": "step 1", **one} for one in history]
        write_json(self.folder / HISTORY, {"notes": notes, "unknown_share": beginning.unknown_share, "epochs": epochs})

    @if_out_of_memory("Training", _SMALLER)
    def second_phase(self, first: Path) -> None:
        """`first` is the first phase's folder."""
        settings, step2 = self.settings, self.settings.step2
        torch.manual_seed(settings.seed)
        model = SavedModel.load(first, settings, self.cache, choose_device(settings.machine.device))
        schedule = replace(settings.train, epochs=step2.epochs, learning_rate=step2.learning_rate)
        schedule = replace(schedule, schedule="constant", warmup_steps=0, keep_epoch="best")
        references, rules = References(self._references("train")), Rules(model.card.max_words(settings))
        objective = CheckForGaps(step2, references, model.tokenizer, rules)
        captions = training_captions(self.corpus, model.tokenizer)
        bank = self._bank(model, "train")
        if model.neighbours and not isinstance(model.neighbours.captions, SharedPhrases):
            model = replace(model, neighbours=self._neighbours(model, bank))
        judge = partial(judge_step2, keep=step2.keep)
        history, findings = self._fit(model, bank, captions, objective, schedule, "step 2", judge)
        record = json.loads((first / HISTORY).read_bytes())
        record["notes"] += findings
        record["epochs"] += [{"stage": "step 2", **epoch} for epoch in history]
        write_json(self.folder / HISTORY, record)

    def _scale(self, inputs: Inputs, bank: FeatureBank) -> list[str]:
        """Set the scale of the features, which is saved with the weights. Returns what should be said of it."""
        settings, scales = self.settings, stream_scales(self.settings, self.corpus, self.cache)
        if settings.train.start_from:
            unscaled = bool(scales) and bool((inputs.scale == 1).all())
            return unscaled * [
                "The streams differ so much in size that the model may hardly see the smallest, and fine-tuning keeps "
                "the earlier run's scale. A model that is trained afresh rescales them."
            ]
        if settings.inputs.standardise:
            inputs.standardise(*bank.statistics())
        for at, factor in scales.items():
            inputs.scale.split(list(inputs.widths))[at].fill_(factor)
        return [
            f"The features of {settings.extractors[at]} are multiplied by {factor:g}, so that no stream swamps another."
            for at, factor in scales.items()
        ]

    def _neighbours(self, model: SavedModel, bank: FeatureBank) -> Neighbours:
        vectors = torch.cat([model.network.summary(videos.streams).cpu() for videos in bank.batches()])
        return Neighbours.of(
            vectors, list(self._references("train").values()), training_sources(self.corpus, self.cache)
        )

    def _bank(self, model: SavedModel, split: str, beside: FeatureBank | None = None) -> FeatureBank:
        cap = self.settings.machine.resident_gigabytes
        taken = beside.size_bytes if beside and beside.place != "store" else 0
        bank = FeatureBank(
            [open_features(manifest, self.cache) for manifest in self.corpus.manifests],
            {clip.id: model.category(clip.category) for clip in self.corpus.clips[split]},
            model.network.device,
            math.inf if cap == "auto" else cap * 1e9 - taken,
        )
        if split == "train":
            log.info(f"The training features, {max(bank.size_bytes / 1e6, 0.1):,.1f} MB, are {_PLACES[bank.place]}.")
        return bank

    def _references(self, split: str) -> dict[str, list[str]]:
        """As the metrics split them, whatever the model's tokenizer."""
        return {clip.id: list(map(scored_text, clip.captions)) for clip in self.corpus.clips[split]}

    @torch.no_grad()
    def _greedy(self, model: SavedModel, bank: FeatureBank, rows: Sequence[int]) -> dict[str, str]:
        """By clip, as the metrics split them."""
        network, rules, captions = model.network, Rules(model.card.max_words(self.settings)), {}
        for videos in bank.serve(
            [rows[at : at + network.most_videos] for at in range(0, len(rows), network.most_videos)]
        ):
            found = beam_search(network, network.encode(videos.streams, videos.categories), rules)
            for video, (best, *_) in zip(videos.ids, require_finite(found), strict=True):
                captions[video] = scored_text(model.tokenizer.decode(best.words))
        return captions

    @torch.no_grad()
    def _validation_loss(self, model: SavedModel, bank: FeatureBank) -> float:
        """As the first phase's training loss is, in batches of its size, and on a few captions of each clip."""
        train, clips = self.settings.train, self.corpus.clips["val"]
        rows: Draw = [
            (row, [model.tokenizer.encode(one) for one in clip.captions[:LOSS_CAPTIONS]])
            for row, clip in enumerate(clips)
        ]
        objective = CrossEntropy(model.card.max_words(self.settings), train.label_smoothing)
        size = max(1, train.batch_size // LOSS_CAPTIONS)
        batches = load_batches(bank, [rows[first : first + size] for first in range(0, len(rows), size)])
        dtype = training_dtype(train.precision, bank.device)
        with torch.autocast(bank.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            total = torch.stack(
                [objective.total(model.network, batch.videos, batch.captions) for batch in batches]
            ).sum()
        return float(total) / sum(len(captions) for _, captions in rows)

    def _fit(
        self,
        model: SavedModel,
        bank: FeatureBank,
        captions: list[list[Caption]],
        objective: Objective,
        schedule: TrainSettings,
        phase: str,
        judge: Callable[[float, float], Verdict] | None,
    ) -> tuple[list[Epoch], list[str]]:
        """The epochs, and what should be said of the weights that are saved.

        If the phase begins with trained weights, `judge` is given the validation CIDEr before it and after it.
        """
        self.on_loaded()
        network, validation, notes = model.network, self._bank(model, "val", bank), []
        references = References(self._references("val"))

        def cider() -> float:
            said = self._greedy(model, validation, range(len(validation.ids)))
            return 100 * float(references.cider(list(said), list(said.values())).mean())

        def validate(_: Captioner) -> Epoch:
            return {"val_loss": self._validation_loss(model, validation), "val_cider": cider()}

        if self.settings.words.category_vectors and network.inputs.categories is not None:
            network.inputs.categories.requires_grad_(False)
        if judge:
            network.eval()
            before = cider()
            weights = {name: value.to("cpu", copy=True) for name, value in network.saved_weights().items()}
        with logged(self.settings, self.folder, self.cache, self.on_update) as on_update:
            trainer = Trainer(network, objective, schedule, self.settings.machine.cuda_graphs)
            history = self._take_over(network, phase, on_update) or trainer.fit(
                bank,
                captions,
                validate,
                seed=self.settings.seed,
                on_update=on_update,
                checkpoint_path=self.folder / CHECKPOINT,
                checkpoint_seconds=self.settings.machine.checkpoint_seconds,
            )
        if judge:
            scores = [epoch["val_cider"] for epoch in history]
            verdict = judge(before, max(scores) if schedule.keep_epoch == "best" else scores[-1])
            notes += verdict.notes
            if verdict.goes_back:
                if phase == "step 2":
                    save_weights(network, self.folder / OWN_WEIGHTS)
                network.load_saved(weights)
        if phase == "step 1":
            network.eval()
            texts = self._references("train") | self._references("val")
            notes += by_heart_note(partial(self._greedy, model), [bank, validation], texts)
        model.save(self.folder)
        return history, notes

    def _take_over(self, network: Captioner, phase: str, on_update: OnUpdate) -> list[Epoch]:
        """The weights and epochs that one of the `earlier` stages finished with, or else its checkpoint."""
        for stage in self.earlier:
            if done := stage.output():
                own = done.folder / OWN_WEIGHTS
                network.load_saved(safetensors.torch.load_file(own if own.exists() else done.folder / WEIGHTS))
                epochs = [epoch for epoch in read(done, HISTORY)["epochs"] if epoch.pop("stage") == phase]
                on_update(1, 1, epochs)
                record_earlier_seconds((made := done.made)["seconds"])
                if "device" in made:
                    record_device(made["device"], made["precision"])
                return epochs
            if (stage.folder / CHECKPOINT).is_file() and not (self.folder / CHECKPOINT).exists():
                with written_aside(self.folder / CHECKPOINT) as aside:
                    shutil.copyfile(stage.folder / CHECKPOINT, aside)
        return []


def _too_short(settings: Settings, captions: list[list[Caption]]) -> list[str]:
    """A preset's epochs are few updates on a small dataset. Its warm-up shows how many it was meant for."""
    train = settings.train
    if (updates := train.epochs * len(draw_epoch(captions, train, settings.seed, 0))) >= 4 * train.warmup_steps:
        return []
    return [
        f"Training was only {updates} updates, with a warm-up of {train.warmup_steps}, so the model learnt little. "
        "Raise train.epochs."
    ]
