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
from torch import Tensor

from reelcap.data.atomic import write_json, written_aside
from reelcap.data.datasets.check import FEW_VIDEOS
from reelcap.data.errors import InputError
from reelcap.models.captioner import Captioner
from reelcap.models.inputs import InputLayer
from reelcap.models.registry import CAPTIONERS
from reelcap.models.rules import Rules
from reelcap.pipeline.devices.choice import choose_device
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
from reelcap.pipeline.model_folder.saved_model import SavedModel, save_weights
from reelcap.pipeline.progress import Epoch, OnUpdate
from reelcap.pipeline.settings.records import Settings, TrainSettings
from reelcap.pipeline.storage.folders import CHECKPOINT, HISTORY, OWN_WEIGHTS
from reelcap.pipeline.storage.sealed import Output, Stage
from reelcap.pipeline.training.batches import Caption, draw_epoch
from reelcap.pipeline.training.by_heart import by_heart_note
from reelcap.pipeline.training.feeding.bank import FeatureBank
from reelcap.pipeline.training.initialise import initialise, training_captions
from reelcap.pipeline.training.loop import Trainer
from reelcap.pipeline.training.losses import CheckForGaps, CrossEntropy, Objective
from reelcap.pipeline.training.scales import stream_scales
from reelcap.pipeline.training.tensorboard_log import logged
from reelcap.pipeline.training.validation import Validation, greedy_captions, scored_captions
from reelcap.pipeline.training.verdicts import judge_fine_tuning, judge_step2

_SMALLER = "lower train.batch_size or machine.resident_gigabytes, or turn machine.cuda_graphs off"
_PLACES = {"device": "kept on the GPU", "host": "kept in memory", "store": "read from the store for each batch"}


@dataclass(frozen=True)
class Training:
    """One phase's work. It is run by calling `first_phase` or `second_phase`."""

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
        """Train a new model, or fine-tune one, with cross-entropy, and save it with its history."""
        settings = self.settings
        for split in ("train", "val"):
            if not self.corpus.clips[split]:
                raise InputError(f"No video of the {split} split has features, so nothing can be trained.")
        torch.manual_seed(settings.seed)
        beginning = initialise(settings, self.corpus, self.cache)
        model = beginning.model
        model.network.to(choose_device(settings.machine.device))
        bank = self._bank(model, "train")
        scaling_notes = self._scale_inputs(model.network.inputs.eval(), bank)
        for note in scaling_notes:
            log.warning(note)
        validation = self._begin(model, bank)

        notes = beginning.notes + scaling_notes
        if settings.train.epochs:
            history, training_notes = self._cross_entropy(model, bank, beginning.captions, validation)
            notes += training_notes
        else:
            history = []
            notes.append("Step 1 has no epochs, so its weights are those of the earlier run.")

        model.network.eval()
        if settings.train.keep_captions:
            model = replace(model, neighbours=self._neighbours(model, bank))
        notes += self._by_heart_note(model, bank, validation.bank)
        if model.neighbours and model.neighbours.is_empty:
            notes.append("Consensus changes nothing here: it uses only phrases that two training videos share.")
        model.save(self.folder)
        epochs = [{"stage": "step 1", **epoch} for epoch in history]
        write_json(self.folder / HISTORY, {"notes": notes, "unknown_share": beginning.unknown_share, "epochs": epochs})

    def _cross_entropy(
        self, model: SavedModel, bank: FeatureBank, captions: list[list[Caption]], validation: Validation
    ) -> tuple[list[Epoch], list[str]]:
        """Make the first phase's updates. Returns its epochs' figures, and what should be said of them."""
        settings = self.settings
        fine_tunes = settings.train.start_from or CAPTIONERS[settings.model].pretrained
        start = _TrainedStart.of(model.network, validation) if fine_tunes else None
        notes = _too_short_note(settings, captions)
        if settings.train.start_from:
            notes += self._use_ignored_features(model.network.inputs, bank)
        objective = CrossEntropy(model.card.max_words(settings), settings.train.label_smoothing)
        history = self._fit("step 1", model.network, objective, settings.train, bank, captions, validation)
        if start:
            notes += self._settle_fine_tuning(model.network, start, history)
        return history, notes

    @if_out_of_memory("Training", _SMALLER)
    def second_phase(self, first: Path) -> None:
        """Train the model in the folder `first` on rewards, and save it with the history of both phases."""
        settings = self.settings
        torch.manual_seed(settings.seed)
        model = SavedModel.load(first, settings, self.cache, choose_device(settings.machine.device))
        references = References(scored_captions(self.corpus.clips["train"]))
        objective = CheckForGaps(settings.step2, references, model.tokenizer, Rules(model.card.max_words(settings)))
        captions = training_captions(self.corpus, model.tokenizer)
        bank = self._bank(model, "train")
        if model.neighbours and not isinstance(model.neighbours.captions, SharedPhrases):  # an earlier release's table
            model = replace(model, neighbours=self._neighbours(model, bank))
        validation = self._begin(model, bank)
        start = _TrainedStart.of(model.network, validation)

        history = self._fit("step 2", model.network, objective, _step2_schedule(settings), bank, captions, validation)

        verdict = judge_step2(start.cider, max(epoch["val_cider"] for epoch in history), settings.step2.keep)
        if verdict.goes_back:
            save_weights(model.network, self.folder / OWN_WEIGHTS)
            model.network.load_saved(start.weights)
        model.save(self.folder)
        record = json.loads((first / HISTORY).read_bytes())
        record["notes"] += verdict.notes
        record["epochs"] += [{"stage": "step 2", **epoch} for epoch in history]
        write_json(self.folder / HISTORY, record)

    def _bank(self, model: SavedModel, split: str, taken_bytes: int = 0) -> FeatureBank:
        """A split's features. `taken_bytes` of the memory that the settings allow are held by another bank."""
        gigabytes = self.settings.machine.resident_gigabytes
        bank = FeatureBank(
            [open_features(manifest, self.cache) for manifest in self.corpus.manifests],
            {clip.id: model.category(clip.category) for clip in self.corpus.clips[split]},
            model.network.device,
            math.inf if gigabytes == "auto" else gigabytes * 1e9 - taken_bytes,
        )
        if split == "train":
            log.info(f"The training features, {max(bank.size_bytes / 1e6, 0.1):,.1f} MB, are {_PLACES[bank.place]}.")
        return bank

    def _scale_inputs(self, inputs: InputLayer, bank: FeatureBank) -> list[str]:
        """Set the scale of the features, which is saved with the weights. Returns what should be said of it."""
        settings = self.settings
        scales = stream_scales(settings, self.corpus, self.cache)
        if settings.train.start_from:
            if not (scales and (inputs.scale == 1).all()):
                return []
            return [
                "The streams differ so much in size that the model may hardly see the smallest, and fine-tuning keeps "
                "the earlier run's scale. A model that is trained afresh rescales them."
            ]
        if settings.inputs.standardise:
            inputs.standardise(*bank.statistics())
        notes = []
        for stream, factor in scales.items():
            inputs.scale.split(list(inputs.widths))[stream].fill_(factor)
            name = settings.extractors[stream]
            notes.append(f"The features of {name} are multiplied by {factor:g}, so that no stream swamps another.")
        return notes

    def _use_ignored_features(self, inputs: InputLayer, bank: FeatureBank) -> list[str]:
        """Let in the features that vary here but never did for the earlier model. Returns what should be said of it."""
        ignored = inputs.scale == 0
        if not ignored.any():
            return []
        inputs.standardise_ignored(*bank.statistics())
        now_used = ignored & (inputs.scale != 0)
        notes = []
        for name, features in zip(self.settings.extractors, now_used.split(list(inputs.widths)), strict=True):
            if count := int(features.sum()):
                notes.append(
                    f"The earlier model ignored {count:,} of the {len(features):,} features of {name}, which never "
                    "varied in its training. They vary here, so step 1 learns them afresh."
                )
        return notes

    def _neighbours(self, model: SavedModel, bank: FeatureBank) -> Neighbours:
        """The table of the training clips that consensus uses."""
        vectors = torch.cat([model.network.summary(videos.streams).cpu() for videos in bank.batches()])
        captions = list(scored_captions(self.corpus.clips["train"]).values())
        return Neighbours.of(vectors, captions, training_sources(self.corpus, self.cache))

    def _begin(self, model: SavedModel, training_bank: FeatureBank) -> Validation:
        """The last steps before either phase's loop: call `on_loaded`, fix given category vectors, load validation."""
        self.on_loaded()
        categories = model.network.inputs.categories
        if self.settings.words.category_vectors and categories is not None:
            categories.requires_grad_(False)
        taken_bytes = 0 if training_bank.place == "store" else training_bank.size_bytes
        return Validation(model, self.corpus.clips["val"], self._bank(model, "val", taken_bytes), self.settings)

    def _fit(
        self,
        phase: str,
        network: Captioner,
        objective: Objective,
        schedule: TrainSettings,
        bank: FeatureBank,
        captions: list[list[Caption]],
        validation: Validation,
    ) -> list[Epoch]:
        """Give the network the weights that this phase keeps, and return its epochs' figures.

        If one of the `earlier` stages has made the same updates, they are not made again.
        """
        with logged(self.settings, self.folder, self.cache, self.on_update) as on_update:
            trainer = Trainer(network, objective, schedule, self.settings.machine.cuda_graphs)
            for stage in self.earlier:
                if finished := stage.output():
                    epochs = _take_over(finished, network, phase)
                    on_update(1, 1, epochs)
                    return epochs
                self._copy_checkpoint(stage)
            return trainer.fit(
                bank,
                captions,
                validation,
                seed=self.settings.seed,
                on_update=on_update,
                checkpoint_path=self.folder / CHECKPOINT,
                checkpoint_seconds=self.settings.machine.checkpoint_seconds,
            )

    def _copy_checkpoint(self, stage: Stage) -> None:
        """Go on from an unfinished stage's checkpoint, unless this one has its own."""
        if (stage.folder / CHECKPOINT).is_file() and not (self.folder / CHECKPOINT).exists():
            with written_aside(self.folder / CHECKPOINT) as aside:
                shutil.copyfile(stage.folder / CHECKPOINT, aside)

    def _settle_fine_tuning(self, network: Captioner, start: "_TrainedStart", history: list[Epoch]) -> list[str]:
        """Put the weights of the start back if fine-tuning lost against them. Returns what should be said of it."""
        ciders = [epoch["val_cider"] for epoch in history]
        keeps_best = self.settings.train.keep_epoch == "best"
        # Not on a few validation clips, where luck could throw away all that was learnt.
        competes = keeps_best and len(self.corpus.clips["val"]) >= FEW_VIDEOS
        verdict = judge_fine_tuning(start.cider, max(ciders) if keeps_best else ciders[-1], competes)
        if verdict.goes_back:
            network.load_saved(start.weights)
        return verdict.notes

    def _by_heart_note(self, model: SavedModel, training: FeatureBank, validation: FeatureBank) -> list[str]:
        """A warning if the model repeats its training captions word for word."""
        write = partial(greedy_captions, model, model.card.max_words(self.settings))
        captions = scored_captions(self.corpus.clips["train"] + self.corpus.clips["val"])
        return by_heart_note(write, training, validation, captions)


@dataclass(frozen=True)
class _TrainedStart:
    """The trained weights with which a phase begins, to which it may go back, and their validation CIDEr."""

    cider: float
    weights: dict[str, Tensor]

    @classmethod
    def of(cls, network: Captioner, validation: Validation) -> "_TrainedStart":
        network.eval()
        cider = validation.cider()
        return cls(cider, {name: value.to("cpu", copy=True) for name, value in network.saved_weights().items()})


def _step2_schedule(settings: Settings) -> TrainSettings:
    """The loop's settings for the second phase: the first's batches, with its own epochs at a constant rate."""
    return replace(
        settings.train,
        epochs=settings.step2.epochs,
        learning_rate=settings.step2.learning_rate,
        schedule="constant",
        warmup_steps=0,
        keep_epoch="best",
    )


def _take_over(finished: Output, network: Captioner, phase: str) -> list[Epoch]:
    """Give the network the weights that a finished stage trained, and return that stage's epochs of this phase.

    Its time and device are recorded as this stage's own.
    """
    own_weights = finished.folder / OWN_WEIGHTS
    network.load_saved(safetensors.torch.load_file(own_weights if own_weights.exists() else finished.folder / WEIGHTS))
    made = finished.made
    record_earlier_seconds(made["seconds"])
    if "device" in made:
        record_device(made["device"], made["precision"])
    epochs = []
    for epoch in finished.history:
        if epoch.pop("stage") == phase:
            epochs.append(epoch)
    return epochs


def _too_short_note(settings: Settings, captions: list[list[Caption]]) -> list[str]:
    """A warning if a preset's epochs were few updates on a small dataset. Its warm-up shows how many it expects."""
    train = settings.train
    updates = train.epochs * len(draw_epoch(captions, train, settings.seed, 0))
    if updates >= 4 * train.warmup_steps:
        return []
    return [
        f"Training was only {updates} updates, with a warm-up of {train.warmup_steps}, so the model learnt little. "
        "Raise train.epochs."
    ]
