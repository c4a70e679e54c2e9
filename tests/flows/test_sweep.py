"""Searching settings: a grid, its winner, and rows that fail."""

import json
import re
import runpy
from pathlib import Path

import pytest

import reelcap
from reelcap.data.errors import InputError
from reelcap.pipeline.runs import stages
from reelcap.pipeline.runs.sweep.definition import load_sweep
from tests.support.commands import command

# Each update multiplies the weights by 1 - 10 * 100, so they overflow.
DIVERGING = "{ train = { learning_rate = 10, weight_decay = 100, epochs = 30, schedule = 'constant' } }"


@pytest.fixture
def sweep(tiny, tmp_path):
    """Runs the command on a sweep file with this text. Gives its result, and what results.json has."""

    def run(text, *options):
        (tmp_path / "mine.toml").write_text(text)
        data = "--captions", tiny.captions, "--videos", tiny.videos, "--cache", tiny.cache
        options = "--preset", tiny.preset, "--set", "train.epochs=1", "--out", tmp_path / "table", *options
        result = command("sweep", tmp_path / "mine.toml", *data, *options)
        return result, json.loads((tmp_path / "table/results.json").read_bytes())

    return run


def test_the_winner_of_a_grid_runs_from_the_cache(sweep, tiny, tmp_path):
    grid = "seeds = [3]\n[grid]\ntrain.learning_rate = [0, 1e-2]\nsearch.neighbours = [0, 2]"
    result, results = sweep(grid, "--set", "train.epochs=6", "--set", "step2.epochs=1")
    assert result.exit_code == 0
    tried = [(row["settings"]["train.learning_rate"], row["settings"]["search.neighbours"]) for row in results["rows"]]
    assert tried == [(0, 0), (0, 2), (0.01, 0), (0.01, 2)]
    winner = max(results["rows"], key=lambda row: row["scores"]["CIDEr"])
    assert winner["settings"]["train.learning_rate"] == 0.01
    assert f"The best row is {winner['name']}." in result.output

    def trained():
        return {(path, path.stat().st_mtime_ns) for path in tiny.cache.glob("stages/[ts][rt]*/stage.json")}

    before = trained()
    run = reelcap.end_to_end(
        tmp_path / "table/best.toml", tiny.captions, tiny.videos, tmp_path / "run", cache=tiny.cache
    )
    assert len(before) == 5  # the fixture's model, and two of each step
    assert trained() == before
    assert run[""].scores["val"]["CIDEr"] == pytest.approx(winner["scores"]["CIDEr"][0])


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_row_that_diverges_is_marked_and_the_rest_finish(sweep, tmp_path, jobs, request, monkeypatch):
    if jobs > 1:
        monkeypatch.setenv("PREFECT_API_URL", request.getfixturevalue("prefect_api"))
    rows = f"seeds = [0]\n[rows]\nwild = {DIVERGING}\nplain = {{}}\ngreedy = {{ search.beam = 1 }}"
    result, results = sweep(rows, "--set", f"machine.jobs={jobs}")
    assert result.exit_code == 1
    wild, plain, greedy = results["rows"]
    assert wild["failed"].startswith("with seed 0: training diverged at update ")
    assert (wild["scores"], "failed" in plain, plain["gain"], len(greedy["gain"])) == ({}, False, None, 3)
    table = (tmp_path / "table/table.md").read_text()
    assert "| wild |  |  |  | failed |" in table
    assert "The gain is over plain." in table
    assert "The row wild failed with seed 0: training diverged" in table
    assert results["best"]["name"] != "wild"


def test_one_seed_that_fails_in_step_2_fails_its_row_and_takes_the_old_winner_away(sweep, tmp_path, monkeypatch):
    text = "seeds = [0, 1]\nrows.only.step2.epochs = 1"
    assert sweep(text, "--seeds", "1")[1]["best"]["name"] == "only"
    assert (tmp_path / "table/best.toml").exists()
    step2 = stages.step2
    error = ZeroDivisionError("in a plug-in")

    def failing(settings, *arguments):
        if settings.seed:
            raise error
        return step2(settings, *arguments)

    monkeypatch.setattr(stages, "step2", failing)
    result, results = sweep(text)
    assert (result.exit_code, results["best"]) == (1, None)
    assert results["rows"][0]["failed"] == "with seed 1: ZeroDivisionError: in a plug-in"
    assert not (tmp_path / "table/best.toml").exists()

    error = OSError(28, "No space left on device")
    with pytest.raises(OSError, match="No space"):
        sweep(text)


def test_a_sweep_whose_only_trial_fails_still_writes_its_table(sweep, tmp_path):
    result, _ = sweep(f"seeds = [0]\nrows.wild = {DIVERGING}")
    assert result.exit_code == 1
    assert "| wild | failed |" in (tmp_path / "table/table.md").read_text()


def test_a_sweep_on_the_test_split_names_no_winner(sweep, tmp_path):
    text = "seeds = [0]\ncurve.search.beam = [1, 2]\n"
    sweep(text)
    result, results = sweep(text + "split = 'test'", "--overwrite")
    assert results["best"] is None
    assert "best row" not in result.output
    assert not (tmp_path / "table/best.toml").exists()


def test_rows_are_compared_on_the_clips_that_none_of_their_models_has_learnt_from(sweep, tiny):
    captions = tiny.captions.read_text()
    tiny.captions.write_text(re.sub(r"(clip07,.*),train", r"\1,val", captions))  # which the fixture's model knows
    result, results = sweep(f"seeds = [0]\nrows.fresh = {{}}\nrows.tuned.train.start_from = '{tiny.out}'")
    assert "Scores on only 2 of 3 val videos" in result.output
    (scored,) = tiny.cache.glob("stages/score-trials-*/scores.json")
    clips = [list(trial["per_video"]) for trial in json.loads(scored.read_bytes()).values()]
    assert clips == [["clip08", "clip09"], ["clip08", "clip09"]]
    fresh, tuned = results["rows"]
    assert tuned["gain"][0] == pytest.approx(tuned["scores"]["CIDEr"][0] - fresh["scores"]["CIDEr"][0])


def test_a_combination_that_cannot_run_is_named_and_a_seed_that_would_be_ignored_is_refused(tmp_path):
    (tmp_path / "mine.toml").write_text("preset = 'tiny'\n[grid]\nsbat.width = [32, 30]\nsbat.heads = [2, 4]")
    grid = load_sweep(tmp_path / "mine.toml")
    with pytest.raises(InputError, match=r"^mine, row sbat\.width=30, sbat\.heads=4: sbat\.width must be"):
        grid.settings()
    with pytest.raises(InputError, match="--set seed has no effect"):
        grid.settings(["seed=5"])


@pytest.mark.slow
def test_the_optuna_example_finds_its_best_trial_and_captions_no_split(
    tiny, prefect_api, tmp_path, monkeypatch, capsys
):
    pytest.importorskip("optuna")
    cache = tmp_path / "empty cache"
    monkeypatch.setenv("REELCAP_CACHE", str(cache))
    monkeypatch.setattr("sys.argv", ["", *map(str, [tiny.preset, tiny.captions, tiny.videos, tmp_path / "study", 2])])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/optuna_search.py"))
    ciders = {
        run: max(epoch["val_cider"] for epoch in json.loads((run / "history.json").read_bytes())["epochs"])
        for run in sorted((tmp_path / "study").iterdir())
    }
    best = max(ciders, key=ciders.get)
    assert f"Validation CIDEr {ciders[best]:.1f}: {best}/config.toml" in capsys.readouterr().out
    assert len({reelcap.load_settings(run / "config.toml").train.learning_rate for run in ciders}) == 2
    assert {stage.name.partition("-")[0] for stage in cache.glob("stages/*/")} == {"train"}
