"""The allotment of GPUs, shown with a stand-in for nvidia-smi and work that only reports where it ran."""

import logging
import os
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from prefect.exceptions import TerminationSignal

from reelcap.data.errors import InputError
from reelcap.flows.execution import pool as pools
from reelcap.flows.execution.parallel import most_tasks, require_device
from reelcap.flows.execution.pool import Workers
from reelcap.pipeline.devices.gpus import Gpu, gpus_for, one_gpu
from reelcap.pipeline.settings.records import MachineSettings
from tests.support import worker_jobs
from tests.support.processes import running


@pytest.fixture(autouse=True)
def three_gpus(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU-aa; echo GPU-bb; echo GPU-cc")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.mark.parametrize(
    ("visible", "device", "expected"),
    [
        ("2,0", "auto", [Gpu("GPU-cc", "GPU-cc"), Gpu("GPU-aa", "GPU-aa")]),
        ("2,0", "cuda:1", [Gpu("GPU-aa", "GPU-cc,GPU-aa")]),
        ("GPU-b,7,0", "cuda", [Gpu("GPU-bb", "GPU-bb")]),
        ("", "auto", []),
        ("-1", "auto", []),
        ("0,1", "cpu", []),
    ],
)
def test_only_the_gpus_that_cuda_would_see_are_used(monkeypatch, visible, device, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpus_for(device) == expected


def test_every_gpu_gets_one_worker_however_many_jobs_are_asked_for():
    together = threading.Barrier(3, timeout=300)
    with ThreadPoolExecutor(6) as threads, closing(Workers(gpus_for("auto"), jobs=6)) as pool:
        places = set(threads.map(lambda _: pool.call(worker_jobs.where, (), together.wait), range(6)))
    assert sorted(gpu for _, gpu in places) == ["GPU-aa", "GPU-bb", "GPU-cc"]
    assert not any(running(pid) for pid, _ in places)


def test_a_second_run_takes_a_free_gpu_or_waits_for_one(monkeypatch):
    waiting = threading.Event()
    monkeypatch.setattr(pools.log, "warning", lambda message: waiting.set())
    first, second, third = (Workers(gpus_for("auto")[:2], jobs=1) for _ in range(3))
    with ThreadPoolExecutor(1) as threads, closing(first), closing(second), closing(third):
        assert [run.call(worker_jobs.where, ())[1] for run in (first, second)] == ["GPU-aa", "GPU-bb"]
        late = threads.submit(third.call, worker_jobs.where, ())
        assert waiting.wait(300)
        second.close()
        assert late.result(300)[1] == "GPU-bb"


def test_work_is_tried_again_when_its_worker_is_killed_but_not_for_ever(tmp_path):
    with closing(Workers([], jobs=2)) as pool:
        assert pool.call(worker_jobs.die_unless, (tmp_path / "died",)) == "survived"
        with pytest.raises(InputError, match=r"died 3 times.*exit status 7\)\. Its own message"):
            pool.call(os._exit, (7,))
        with pytest.raises(InputError, match=r"exit status -9.*want of memory"):
            pool.call(signal.raise_signal, (signal.SIGKILL,))


def test_a_worker_saves_its_work_before_the_pool_closes(tmp_path):
    working = threading.Event()
    with ThreadPoolExecutor(1) as threads:
        with closing(Workers([], jobs=2)) as pool:
            call = threads.submit(pool.call, worker_jobs.work_until_stopped, (tmp_path / "saved",), working.set)
            assert working.wait(300)
        assert (tmp_path / "saved").exists()
        assert isinstance(call.exception(300), TerminationSignal)


@pytest.mark.parametrize("work", [worker_jobs.raise_with_a_lock, worker_jobs.raise_with_two_arguments])
def test_an_error_that_does_not_survive_pickling_comes_back_in_words(work):
    with closing(Workers([], jobs=2)) as pool, pytest.raises(RuntimeError, match=r"^\w+Error: .*layer 3") as raised:
        pool.call(work, ())
    assert f"in {work.__name__}" in raised.value.__notes__[0]


def test_a_command_locks_one_gpu_and_hides_the_rest(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2")
    second, third = gpus_for("auto")
    busy = second.try_lock()
    with one_gpu("auto"):
        assert (os.environ["CUDA_VISIBLE_DEVICES"], third.try_lock()) == ("GPU-cc", None)
    assert busy.is_locked and third.try_lock()


@pytest.mark.parametrize(("jobs", "group_size", "tasks"), [(1, 0, 1), (0, 0, 9), (0, 5, None)])
def test_videos_make_few_tasks_unless_their_groups_size_is_set(jobs, group_size, tasks):
    with most_tasks(MachineSettings(jobs=jobs), group_size) as most:
        assert most == tasks


def test_a_device_for_training_is_tried_in_a_process_of_its_own():
    with pytest.raises(InputError, match=r"cannot use the GPU|There is no cuda:9"):
        require_device(MachineSettings(device="cuda:9"))


def test_an_error_comes_back_as_it_was_raised():
    with closing(Workers([], jobs=2)) as pool, pytest.raises(InputError) as raised:
        pool.call(worker_jobs.refuse, ())
    assert str(raised.value) == "clip.mp4: no good"


def test_a_workers_notices_are_logged_here(monkeypatch):
    monkeypatch.setattr(pools.log, "log", lambda *notice: said.append(notice))
    said = []
    with closing(Workers([], jobs=2)) as pool:
        pool.call(worker_jobs.warn, ())
    assert said == [(logging.WARNING, "100% of something")]
