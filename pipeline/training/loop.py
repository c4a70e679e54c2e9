"""The training loop of both phases: schedule, choice of checkpoint, and exact resumption."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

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
from reelcap.pipeline.training.losses import Loss, Objective
from reelcap.pipeline.training.precision import MixedPrecision

UPDATES_BETWEEN_READS = 50
Validate = Callable[[Captioner], dict[str, float]]
"""Gives an epoch's figures on the validation split. `val_cider` among them chooses the epoch that is kept."""


@dataclass
class Progress:
    history: list[Epoch] = field(default_factory=list)
    updates: int = 0
    figures: list[dict[str, float]] = field(default_factory=list)
    """Of each update of the epoch under way."""
    dropped_rate: bool = False

    @property
    def epochs_since_best(self) -> int:
        scores = [epoch["val_cider"] for epoch in self.history]
        return len(scores) - 1 - scores.index(max(scores)) if scores else 0


def learning_rate(settings: TrainSettings, progress: Progress, total_updates: int) -> float:
    rate = settings.plateau_learning_rate if progress.dropped_rate else settings.learning_rate
    if settings.schedule == "cosine":
        rate *= (1 + math.cos(math.pi * progress.updates / total_updates)) / 2
    return rate * min(1, (progress.updates + 1) / (settings.warmup_steps + 1))


class Trainer:
    def __init__(
        self, model: Captioner, objective: Objective, settings: TrainSettings, cuda_graphs: bool = False
    ) -> None:
        self.model, self.objective, self.settings = model.train(), objective, settings
        self.device = model.device
        run_recurrent_layers_in_fp32(model)
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.optimiser = torch.optim.AdamW(self.weights, weight_decay=settings.weight_decay, fused=True)
        self.best: dict[str, Tensor] = {}
        self.progress, self._began = Progress(), time.monotonic()
        self.dtype = training_dtype(settings.precision, self.device)
        self._unread: list[tuple[int, dict[str, float], Tensor]] = []
        """Each update's number, figures and loss, while that loss is still on the device."""
        self._precision = MixedPrecision(model, self.dtype)
        self._graphed = graphed_loss(model, objective, self._precision) if cuda_graphs else None

    @property
    def replays_graphs(self) -> bool:
        return self._graphed is not None

    def update(self, batch: Batch, rate: float) -> None:
        loss = self._backward(batch)
        figures = {"learning_rate": rate, **loss.figures}
        if loss.value is not None:
            self.optimiser.param_groups[0]["lr"] = rate
            if self.settings.clip_norm:
                torch.nn.utils.clip_grad_norm_(self.weights, self.settings.clip_norm, foreach=True)
            self.optimiser.step()
            self.optimiser.zero_grad()
            self._unread.append((self.progress.updates + 1, figures, loss.value.detach()))
        self.progress.figures.append(figures)
        self.progress.updates += 1
        if len(self._unread) >= (1 if self.device.type == "cpu" else UPDATES_BETWEEN_READS):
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
        """The only time between two epochs' ends that cross-entropy training waits for a GPU, checkpoints aside."""
        unread, self._unread = self._unread, []
        values = torch.stack([loss for *_, loss in unread]).cpu().tolist() if unread else []
        for (update, figures, _), value in zip(unread, values, strict=True):
            if not math.isfinite(value):
                raise InputError(f"training diverged at update {update}; lower the learning rate")
            figures["loss"] = value

    def end_epoch(self, validate: Validate) -> None:
        self.read_losses()
        progress, settings = self.progress, self.settings
        names = dict.fromkeys(name for figures in progress.figures for name in figures)
        means = {name: fmean(figures[name] for figures in progress.figures if name in figures) for name in names}
        validated = validate(self.model.eval())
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
        out_of_patience = 0 < self.settings.patience <= self.progress.epochs_since_best
        return out_of_patience or len(self.progress.history) >= self.settings.epochs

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
        if saved := checkpoint.restore(path, self.device):
            self.model.load_saved(saved["model"])
            self.optimiser.load_state_dict(saved["optimiser"])
            updates = saved["progress"].pop("steps")
            self.best, self.progress = saved["best"], Progress(updates=updates, **saved["progress"])
            self._began -= (seconds := saved.get("seconds", 0.0))
            record_earlier_seconds(seconds)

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
        """Train, leave the model with the weights of the epoch to be kept, and return each epoch's figures."""
        name_device("Training", self.device, self.dtype)
        if checkpoint_path:
            self.resume(checkpoint_path)
        with keeping_all_freed_memory(), checkpoint.Writer(checkpoint_path, checkpoint_seconds, self.device) as writer:
            while not self.finished:
                draws = draw_epoch(captions, self.settings, seed, len(self.progress.history))
                total = len(draws) * self.settings.epochs
                for batch in load_batches(bank, draws[len(self.progress.figures) :]):
                    self.update(batch, learning_rate(self.settings, self.progress, total))
                    if len(self.progress.figures) == len(draws):
                        self.end_epoch(validate)
                    if writer.is_due():
                        writer.start(self.state(self.progress.updates / total))
                    on_update(self.progress.updates, total, self.progress.history)
        self.model.load_saved(self.best)
        self.model.eval()
        return self.progress.history
