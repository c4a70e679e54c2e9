"""The training loop of both phases: schedule, choice of checkpoint, and exact resumption."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reelcap.data.errors import InputError
from reelcap.data.processes import keeping_all_freed_memory
from reelcap.models.captioner import Captioner, run_recurrent_layers_in_fp32
from reelcap.pipeline.devices.choice import name_device, training_dtype
from reelcap.pipeline.devices.made import record_earlier_seconds
from reelcap.pipeline.log import log
from reelcap.pipeline.progress import Epoch, OnUpdate, unwatched
from reelcap.pipeline.settings.records import TrainSettings
from reelcap.pipeline.training import checkpoint
from reelcap.pipeline.training.batches import Batch, Caption, draw_epoch, load_batches
from reelcap.pipeline.training.feeding.bank import FeatureBank
from reelcap.pipeline.training.graphs import UnusableGraph, graphed_loss
from reelcap.pipeline.training.held_signals import HeldSignals
from reelcap.pipeline.training.losses import Loss, Objective
from reelcap.pipeline.training.precision import MixedPrecision

UPDATES_BETWEEN_READS = 50
Validate = Callable[[Captioner], dict[str, float]]
"""Gives an epoch's figures on the validation split. `val_cider` among them chooses the epoch that is kept."""


@dataclass
class Progress:
    """How far training has come. A checkpoint holds it."""

    history: list[Epoch] = field(default_factory=list)
    updates: int = 0
    figures: list[dict[str, float]] = field(default_factory=list)
    """The figures of each update of the epoch under way."""
    dropped_rate: bool = False
    """Whether the `plateau` schedule has lowered the rate."""

    @property
    def epochs_since_best(self) -> int:
        scores = [epoch["val_cider"] for epoch in self.history]
        return len(scores) - 1 - scores.index(max(scores)) if scores else 0


class _UnreadLoss(NamedTuple):
    """An update's loss while it is still on the device, and the figures that are to gain it."""

    update: int
    loss: Tensor
    figures: dict[str, float]


def learning_rate(settings: TrainSettings, progress: Progress, total_updates: int) -> float:
    """The rate of the next update, by the schedule and the warm-up."""
    rate = settings.plateau_learning_rate if progress.dropped_rate else settings.learning_rate
    if settings.schedule == "cosine":
        rate *= (1 + math.cos(math.pi * progress.updates / total_updates)) / 2
    return rate * min(1, (progress.updates + 1) / (settings.warmup_steps + 1))


class Trainer:
    def __init__(
        self, model: Captioner, objective: Objective, settings: TrainSettings, cuda_graphs: bool = False
    ) -> None:
        self.model = model.train()
        self.objective = objective
        self.settings = settings
        self.device = model.device
        run_recurrent_layers_in_fp32(model)
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.optimiser = torch.optim.AdamW(self.weights, weight_decay=settings.weight_decay, fused=True)
        self.best: dict[str, Tensor] = {}
        """The weights of the epoch that is to be kept, so far."""
        self.progress = Progress()
        self._began = time.monotonic()
        self.dtype = training_dtype(settings.precision, self.device)
        self._unread: list[_UnreadLoss] = []
        self._precision = MixedPrecision(model, self.dtype)
        self._graphed = graphed_loss(model, objective, self._precision) if cuda_graphs else None

    @property
    def replays_graphs(self) -> bool:
        return self._graphed is not None

    def update(self, batch: Batch, rate: float) -> None:
        """Make one step of the optimiser on this batch, unless the objective finds nothing to learn from it."""
        loss = self._backward(batch)
        figures = {"learning_rate": rate, **loss.figures}
        if loss.value is not None:
            self.optimiser.param_groups[0]["lr"] = rate
            if self.settings.clip_norm:
                torch.nn.utils.clip_grad_norm_(self.weights, self.settings.clip_norm, foreach=True)
            self.optimiser.step()
            self.optimiser.zero_grad()
            self._unread.append(_UnreadLoss(self.progress.updates + 1, loss.value.detach(), figures))
        self.progress.figures.append(figures)
        self.progress.updates += 1
        if self.device.type == "cpu" or len(self._unread) >= UPDATES_BETWEEN_READS:
            self.read_losses()

    def _backward(self, batch: Batch) -> Loss:
        """Give every weight the gradient of this batch's loss."""
        if self._graphed:
            try:
                return self._graphed.backward(batch)
            except UnusableGraph as error:
                log.warning(f"Training goes on without CUDA graphs, which is slower, because {error}.")
                self._graphed = None
        loss = self._precision.run(lambda: self.objective(self.model, batch))
        if loss.value is not None:
            loss.value.backward()
        return loss

    def read_losses(self) -> None:
        """Fetch the latest updates' losses into their figures, and stop if one is not finite.

        Checkpoints aside, it is the only time within an epoch that cross-entropy training waits for a GPU.
        """
        unread = self._unread
        self._unread = []
        if not unread:
            return
        values = torch.stack([entry.loss for entry in unread]).cpu().tolist()
        for entry, value in zip(unread, values, strict=True):
            if not math.isfinite(value):
                raise InputError(f"training diverged at update {entry.update}; lower the learning rate")
            entry.figures["loss"] = value

    def end_epoch(self, validated: dict[str, float]) -> None:
        """Add the validated epoch to the history, keep its weights if they are the best, and drop the rate if due."""
        progress = self.progress
        settings = self.settings
        names = dict.fromkeys(name for figures in progress.figures for name in figures)
        means = {name: fmean(figures[name] for figures in progress.figures if name in figures) for name in names}
        score = validated["val_cider"]
        self.model.train()
        progress.history.append({"epoch": len(progress.history) + 1, "loss": 0.0, **means, **validated})
        progress.figures = []
        # A tie goes to the later epoch: a tiny validation set can score 0 throughout.
        if settings.keep_epoch == "last" or score >= max(epoch["val_cider"] for epoch in progress.history):
            self.best = {name: value.to("cpu", copy=True) for name, value in self.model.saved_weights().items()}
        if settings.schedule == "plateau" and progress.epochs_since_best >= settings.plateau_epochs:
            progress.dropped_rate = True

    @property
    def finished(self) -> bool:
        """Whether all the epochs are done, or patience has run out."""
        out_of_patience = 0 < self.settings.patience <= self.progress.epochs_since_best
        return out_of_patience or len(self.progress.history) >= self.settings.epochs

    @property
    def _epoch_under_way(self) -> int:
        """Its number, counted from 1. Once training has finished, it is the last epoch's."""
        return len(self.progress.history) + (0 if self.finished else 1)

    def state(self, share_done: float) -> dict[str, Any]:
        """All that `resume` needs, but for the random generators."""
        self.read_losses()
        progress = asdict(self.progress)
        progress["steps"] = progress.pop("updates")  # its name in the checkpoint's format
        return {
            "model": self.model.saved_weights(),
            "optimiser": self.optimiser.state_dict(),
            "seconds": time.monotonic() - self._began,
            "share_done": share_done,
            "best": self.best,
            "progress": progress,
        }

    def resume(self, path: Path) -> None:
        """Go on from the checkpoint at `path`, if there is a whole one."""
        if saved := checkpoint.restore(path, self.device):
            self.model.load_saved(saved["model"])
            self.optimiser.load_state_dict(saved["optimiser"])
            updates = saved["progress"].pop("steps")
            self.progress = Progress(updates=updates, **saved["progress"])
            self.best = saved["best"]
            seconds = saved.get("seconds", 0.0)
            self._began -= seconds
            record_earlier_seconds(seconds)
            log.info(f"Resuming from epoch {self._epoch_under_way}.")

    def fit(
        self,
        bank: FeatureBank,
        captions: Sequence[Sequence[Caption]],
        validate: Validate,
        *,
        seed: int,
        on_update: OnUpdate = unwatched,
        checkpoint_path: Path | None = None,
        checkpoint_seconds: float = 60.0,
    ) -> list[Epoch]:
        """Train, leave the model with the weights of the epoch to be kept, and return each epoch's figures.

        Ctrl-C and SIGTERM take effect once the update under way is made and a checkpoint is saved.
        """
        name_device("Training", self.device, self.dtype)
        if checkpoint_path:
            self.resume(checkpoint_path)
        progress = self.progress
        writer = checkpoint.Writer(checkpoint_path, checkpoint_seconds, self.device)

        def save_before_stopping() -> None:
            if checkpoint_path:
                writer.start(self.state(progress.updates / total))
                writer.wait()
                log.info(f"Saved a checkpoint in epoch {self._epoch_under_way}.")

        def after_update() -> None:
            if writer.is_due():
                writer.start(self.state(progress.updates / total))
            on_update(progress.updates, total, progress.history)
            signals.deliver()

        with keeping_all_freed_memory(), writer, HeldSignals(save_before_stopping) as signals:
            while not self.finished:
                draws = draw_epoch(captions, self.settings, seed, len(progress.history))
                total = len(draws) * self.settings.epochs
                done_in_epoch = len(progress.figures)  # not 0 after a resumption
                for batch in load_batches(bank, draws[done_in_epoch:]):
                    self.update(batch, learning_rate(self.settings, progress, total))
                    if len(progress.figures) < len(draws):
                        after_update()
                self.read_losses()
                validated = signals.interruptibly(lambda: validate(self.model.eval()))  # which may take minutes
                self.end_epoch(validated)
                after_update()
        self.model.load_saved(self.best)
        self.model.eval()
        return self.progress.history
