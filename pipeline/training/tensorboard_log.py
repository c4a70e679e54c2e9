"""A phase of training as TensorBoard shows it: its name, its settings and each epoch's figures."""

import re
import shutil
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from reelcap.data.errors import printable
from reelcap.pipeline.progress import Epoch, OnUpdate
from reelcap.pipeline.settings.keys import flatten, has_rule
from reelcap.pipeline.settings.loading import ONLY, to_toml
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.settings.rules import Rule
from reelcap.pipeline.storage.folders import TENSORBOARD, tensorboard_folders


@contextmanager
def logged(settings: Settings, stage: Path, cache: Path, on_update: OnUpdate) -> Iterator[OnUpdate]:
    """Gives a function that calls `on_update`, and writes each finished epoch for TensorBoard."""
    written = 0
    for earlier in tensorboard_folders(stage, cache):
        shutil.rmtree(earlier, ignore_errors=True)  # a resumed run logs its earlier epochs again
    with SummaryWriter(cache / TENSORBOARD / f"{_run_name(settings, stage)}_{stage.name}", flush_secs=10) as board:
        board.add_text("settings", textwrap.indent(printable(to_toml({ONLY: settings})), "    "))
        for summary in hparams(_compared(settings), dict.fromkeys(("val_cider", "val_loss", "loss"), 0)):
            board.file_writer.add_summary(summary)  # `add_hparams` would make another run

        def watch(done: int, total: int, history: list[Epoch]) -> None:
            nonlocal written
            for epoch in history[written:]:
                for name in epoch.keys() - {"epoch"}:
                    board.add_scalar(name, epoch[name], int(epoch["epoch"]))
            written = len(history)
            on_update(done, total, history)

        yield watch


def _run_name(settings: Settings, stage: Path) -> str:
    """The name under which TensorBoard lists the phase in the folder `stage`, such as sbat_resnet18_lr0.001_seed0."""
    rate = (settings.step2 if stage.name.startswith("step2") else settings.train).learning_rate
    streams = "+".join(Path(name).name.partition(".")[0] for name in settings.extractors)[:80]
    name = f"{settings.model[:40]}_{streams}_lr{rate:g}_seed{settings.seed}"
    return re.sub(r"[^A-Za-z0-9_.+-]+", "-", name)


def _compared(settings: Settings) -> dict[str, object]:
    """The settings that TensorBoard shows as columns in its table of runs."""
    flat = flatten(settings.effective().as_tables())
    kept = {key: value for key, value in flat if not has_rule(key, Rule.AFTER_TRAINING)}
    return {key: printable(value) if isinstance(value, str) else value for key, value in kept.items()}
