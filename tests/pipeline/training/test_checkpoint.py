"""Checkpoints are written while training goes on."""

import threading

import pytest
import torch

from reelcap.pipeline.training import checkpoint

SOON = 1e-9


def test_a_write_holds_nothing_up_and_saves_the_state_as_it_was_at_its_start(tmp_path, device, monkeypatch):
    may_write = threading.Event()
    save = torch.save
    monkeypatch.setattr(torch, "save", lambda *given: may_write.wait(60) and save(*given))
    state = {"model": {"weight": torch.ones(3, device=device)}, "history": [1]}
    with checkpoint.Writer(tmp_path / "checkpoint.pt", SOON, torch.device(device)) as writer:
        assert writer.is_due()
        writer.start(state)
        state["model"]["weight"] += 1
        state["history"].append(2)
        assert not writer.is_due() and not (tmp_path / "checkpoint.pt").exists()
        may_write.set()
    saved = checkpoint.restore(tmp_path / "checkpoint.pt", torch.device(device))
    assert (saved["model"]["weight"].tolist(), saved["history"]) == ([1, 1, 1], [1])


def test_a_write_that_failed_stops_training(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(torch, "save", full_disk)
    with checkpoint.Writer(tmp_path / "checkpoint.pt", SOON, torch.device("cpu")) as writer:
        writer.start({})
        with pytest.raises(OSError, match="No space left"):
            while not writer.is_due():
                pass
