from types import SimpleNamespace

import pytest

from reelcap.flows.display import bars, progress, run_log


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=0.0, monotonic=lambda: now.seconds)
    for module in (bars, progress):
        monkeypatch.setattr(module, "time", now)
    return now


def test_days_of_work_make_few_lines_each_with_the_time_left(clock):
    said = []
    update = bars.lines("extract", said.append, at_most=False, seconds=15)
    for done in range(5_000, 10_001):  # resumed half-way, at a minute a video
        update(done, 10_000, f"{done:,} videos")
        clock.seconds += 60
    assert said[2] == "extract: 50% after 0:03:00, about 3 days, 11:17:00 left. 5,003 videos"
    assert len(said) < 400


@pytest.mark.parametrize(
    ("batches", "estimates"), [([1000], 0), ([1, 999], 0), ([1, 500, 499], 1), ([1, *[111] * 9], 8)]
)
def test_the_time_left_of_a_video_that_is_captioned_in_batches_is_true_or_absent(batches, estimates, clock):
    pace = bars.Pace(at_most=False)
    pace.left(0, 1000)
    clock.seconds += 350  # the model loads, and the cuts are found
    done = 0
    with_estimate = set()
    for number, clips in enumerate(batches):
        clock.seconds += 2 * clips
        for _ in range(clips):
            done += 1
            if left := pace.left(done, 1000):
                assert left == f"about {bars.clock(2 * (1000 - done))} left"
                with_estimate.add(number)
    assert len(with_estimate) == estimates


@pytest.mark.parametrize(("epochs", "lines"), [(60, 60), (10_000, 200)])
def test_epochs_are_logged_and_the_curve_is_whole_after_a_stop(epochs, lines, clock, monkeypatch):
    logged, curves, history = [], [], []
    monkeypatch.setattr(progress, "to_run_log", logged.append)
    monkeypatch.setattr(progress.artifacts, "show_curves", lambda model, drawn: curves.append(len(drawn)))
    with pytest.raises(KeyboardInterrupt), progress.training_progress("train", "sbat", epochs, True) as on_update:
        for epoch in range(1, epochs + 1):
            clock.seconds += 20 / epochs
            history.append({"epoch": epoch, "loss": 1.5, "val_cider": 30.0})
            on_update(epoch, epochs, history)
        raise KeyboardInterrupt
    assert len(logged) == lines and curves[-1] == epochs and 3 <= len(curves) <= 6
    assert logged[lines // 2 - 1] == (
        f"train sbat, epoch {epochs // 2} of {epochs}: loss 1.50, validation CIDEr 30.0; at most 0:00:10 left."
    )


@pytest.mark.parametrize(
    ("message", "in_the_form"),
    [
        ("Add --set train.epochs=3, or --overwrite.", "Add `overrides`: train.epochs=3, or `overwrite`."),
        ("Add --videos DIR.", "Add `videos`."),
        ("Add --redo extract.\n--out: full (or --overwrite).", "Add `redo`: extract.\n`out`: full (or `overwrite`)."),
        ("Add --plugin FILE.py, or give --out. Then a=b.", "Add `plugins`, or give `out`. Then a=b."),
        ("See `reelcap fetch --set a=b`, a--out.mp4 and --out.mp4; --json", None),
    ],
)
def test_a_deployments_messages_name_its_parameters(message, in_the_form, monkeypatch):
    parameters = dict.fromkeys(["overrides", "overwrite", "videos", "out", "redo", "plugins"])
    run = SimpleNamespace(flow_run=SimpleNamespace(deployment_id=1), parameters=parameters)
    monkeypatch.setattr(run_log.FlowRunContext, "get", lambda: run)
    assert run_log.in_form_words(message) == (in_the_form or message)
