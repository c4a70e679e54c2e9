"""After any interruption the next run finishes, with the weights of an undisturbed one."""

import errno
import random
import resource
import shutil
import signal
import subprocess
import sys
import threading
from itertools import count

import pytest
import torch

from reelcap.pipeline.log import log
from reelcap.pipeline.runs import stages
from reelcap.pipeline.storage.folders import CHECKPOINT
from reelcap.pipeline.training.held_signals import HeldSignals
from reelcap.pipeline.training.validation import Validation

ALWAYS_SAVE = ("machine.checkpoint_seconds=0", "train.schedule=cosine", "step2.epochs=3")
KILLED_AT_A_STEP = """
import os, signal, sys
from pathlib import Path
from reelcap.pipeline.runs import stages
from reelcap.pipeline.settings.loading import load_settings
from tests.support.tiny_dataset import corpus_of

step, preset, videos, captions, cache, *overrides = sys.argv[1:]
settings = load_settings(preset, overrides)
corpus = corpus_of(settings, Path(videos), Path(captions), Path(cache))
stages.train(settings, corpus, Path(cache), lambda done, *_: done == int(step) and os.kill(os.getpid(), signal.SIGKILL))
"""


class Interrupted(Exception):
    pass


def stop_at(step):
    def on_update(done, total, history):
        if done == step:
            raise Interrupted

    return on_update


def undisturbed(tiny, settings):
    digest = stages.train(settings, tiny.corpus, tiny.cache).digest
    shutil.rmtree(tiny.cache / "stages")
    return digest


def finish(tiny, settings):
    steps = []
    return stages.train(settings, tiny.corpus, tiny.cache, lambda done, *_: steps.append(done)).digest, steps


@pytest.fixture
def signals_interrupt():
    """Ctrl-C and SIGTERM raise `Interrupted`."""

    def interrupt(*_):
        raise Interrupted

    usual = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in usual.items():
        assert signal.signal(number, handler) is interrupt


@pytest.mark.parametrize(
    ("owner", "method", "call", "signals", "next_update", "epoch"),
    [
        (torch.optim.AdamW, "zero_grad", 6, [signal.SIGINT], 7, 2),
        (torch.Tensor, "backward", 8, [signal.SIGTERM, signal.SIGTERM], 8, 2),  # its validation is still to come
        (Validation, "cider", 1, [signal.SIGTERM], 4, 1),
        (torch.Tensor, "backward", 6, [signal.SIGINT, signal.SIGINT], 1, None),
    ],
    ids=["Ctrl-C", "two SIGTERMs in an epoch's last update", "in validation", "a second Ctrl-C does not wait"],
)
def test_a_signal_loses_no_update(
    tiny, signals_interrupt, monkeypatch, owner, method, call, signals, next_update, epoch
):
    settings = tiny.settings("train.epochs=3", "train.schedule=cosine")
    expected = undisturbed(tiny, settings)
    original = getattr(owner, method)
    calls = count(1)

    def signalled(*arguments):
        if next(calls) == call:
            for number in signals:
                signal.raise_signal(number)
        return original(*arguments)

    monkeypatch.setattr(owner, method, signalled)
    with pytest.raises(Interrupted):
        stages.train(settings, tiny.corpus, tiny.cache)
    said = []
    monkeypatch.setattr(log, "info", said.append)
    assert finish(tiny, settings) == (expected, list(range(next_update, 13)))
    assert [line for line in said if "Resuming" in line] == ([f"Resuming from epoch {epoch}."] if epoch else [])


def test_saving_waits_until_the_interrupted_work_has_let_go_of_its_locks(signals_interrupt):
    """Validation's readers and the checkpoint's writer share a lock of Python's thread pools."""
    lock = threading.Lock()
    locked_while_saving = []

    def work():
        with lock:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(Interrupted), HeldSignals(lambda: locked_while_saving.append(lock.locked())) as signals:
        signals.interruptibly(work)
    assert locked_while_saving == [False]


@pytest.mark.slow
def test_sigkill_at_seeded_steps_loses_no_finished_step(tiny, request):
    settings = tiny.settings(*ALWAYS_SAVE)
    expected, moments = undisturbed(tiny, settings), sorted(random.Random(4).sample(range(1, 31), 2))
    for step in moments:
        arguments = [step, tiny.preset, tiny.videos, tiny.captions, tiny.cache, *ALWAYS_SAVE]
        command = [sys.executable, "-c", KILLED_AT_A_STEP, *map(str, arguments)]
        assert subprocess.run(command, cwd=request.config.rootpath).returncode == -signal.SIGKILL
    assert finish(tiny, settings) == (expected, list(range(moments[-1] + 1, 33)))


@pytest.mark.parametrize("model", ["sbat", "tdam"])
@pytest.mark.slow
def test_step_2_resumes_too(tiny, model):
    settings = tiny.settings(*ALWAYS_SAVE, f"model={model}", "step2.threshold=3", "step2.learning_rate=0.01")
    first = stages.train(settings, tiny.corpus, tiny.cache)
    expected = stages.step2(settings, tiny.corpus, first, tiny.cache)
    shutil.rmtree(expected.folder)
    with pytest.raises(Interrupted):
        stages.step2(settings, tiny.corpus, first, tiny.cache, stop_at(6))
    assert stages.step2(settings, tiny.corpus, first, tiny.cache, stop_at(1)).digest == expected.digest != first.digest


@pytest.mark.slow
def test_a_damaged_checkpoint_starts_training_again(tiny):
    settings = tiny.settings(*ALWAYS_SAVE)
    expected = undisturbed(tiny, settings)
    with pytest.raises(Interrupted):
        stages.train(settings, tiny.corpus, tiny.cache, stop_at(5))
    [path] = tiny.cache.glob(f"stages/*/{CHECKPOINT}")
    content = path.read_bytes()
    middle = len(content) // 2
    path.write_bytes(content[:middle] + bytes(2000) + content[middle + 2000 :])
    assert finish(tiny, settings) == (expected, list(range(1, 33)))


@pytest.mark.slow
def test_a_write_that_finds_no_room_keeps_the_last_checkpoint(tiny):
    settings, limits = tiny.settings(*ALWAYS_SAVE), resource.getrlimit(resource.RLIMIT_FSIZE)
    expected = undisturbed(tiny, settings)

    def fill_the_disk(done, total, history):
        if done == 5:
            resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))

    try:
        with pytest.raises(OSError) as raised:
            stages.train(settings, tiny.corpus, tiny.cache, fill_the_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert finish(tiny, settings) == (expected, list(range(6, 33)))


@pytest.mark.slow
def test_a_run_resumed_from_the_store_ends_as_one_from_memory(tiny):
    expected = undisturbed(tiny, tiny.settings(*ALWAYS_SAVE))
    settings = tiny.settings(*ALWAYS_SAVE, "machine.resident_gigabytes=0")
    with pytest.raises(Interrupted):
        stages.train(settings, tiny.corpus, tiny.cache, stop_at(6))
    assert finish(tiny, settings) == (expected, list(range(7, 33)))
