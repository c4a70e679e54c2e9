import csv
from dataclasses import replace
from types import SimpleNamespace

import pytest

from reelcap.data.errors import InputError
from reelcap.data.store.identity import Identity
from reelcap.pipeline.features.corpus import Counts
from reelcap.pipeline.metrics.scoring import Scores
from reelcap.pipeline.runs.sweep import tables
from reelcap.pipeline.runs.sweep.definition import SWEEPS, load_sweep
from reelcap.pipeline.runs.sweep.summary import Summary, SweepRow, published, summarise
from reelcap.pipeline.settings.loading import names_in

SUMMARY = Summary(
    "50% & more",
    "",
    ["CIDEr"],
    [
        SweepRow("plain", {"CIDEr": [10, 12, 14]}, None, {}),
        SweepRow("=a|b_c", {"CIDEr": [20, 20, 23]}, (9, -1.24, 15), {"CIDEr": 89.5}),
    ],
    ["A note."],
)


@pytest.mark.parametrize("name", names_in(SWEEPS))
def test_every_ready_sweep_has_distinct_rows_and_a_published_figure_for_each_or_none(name):
    sweep = load_sweep(name)
    assert len(sweep.settings()) > 1
    assert all(list(figures) == list(sweep.rows) for figures in sweep.paper.values())


def test_a_row_with_a_step_2_is_scored_with_that_steps_weights_unless_told_otherwise():
    sweep = load_sweep("tdam-table")
    assert sweep.settings()["TDAM (M-S)"].step2.keep == "own"
    assert sweep.settings(["step2.keep=better"])["TDAM (M-S)"].step2.keep == "better"


def test_rows_that_would_be_one_run_are_refused():
    with pytest.raises(InputError, match=r"'TDAM \(M\)' and 'TDAM \(M-S\)' are the same run"):
        load_sweep("tdam-table").settings(["step2.epochs=0"])
    with pytest.raises(InputError, match="are the same run"):
        load_sweep("sbat-alpha", preset="laptop-tdam").settings()


def corpus_like(standard, seeded=False, scored=670, category="music", notes=()):
    return SimpleNamespace(
        standard=standard,
        identities=[Identity("inception_v3.tf_in1k", 60, "digest", "", 1, seeded=seeded)],
        counts={"test": Counts(670, scored, 0, 0)},
        clips={"test": [SimpleNamespace(category=category)]},
        notes=list(notes),
    )


def test_the_papers_figure_is_shown_only_for_its_whole_split_and_its_settings():
    def figures(*overrides, name="tdam-table", row="TDAM (I)", preset=None, standard="msvd", **corpus):
        sweep = load_sweep(name, preset)
        return published(sweep, row, sweep.settings(overrides)[row], corpus_like(standard, **corpus))

    assert figures() == {"METEOR": 35.2, "BLEU-4": 52.6, "CIDEr": 85.0, "ROUGE-L": 71.2}
    assert figures("machine.jobs=2", "extract.workers=3", "sbat.width=64") == figures()
    assert figures(standard="msrvtt")["CIDEr"] == 44.9
    assert figures(standard=None) == figures(scored=669) == figures(seeded=True) == {}
    for changed in (["steps=24"], ["tdam.width=64"], ["search.neighbours=4", "train.keep_captions=true"]):
        assert figures(*changed) == {}
    sbat = {"name": "sbat-table", "row": "SBAT", "standard": "msrvtt"}
    assert figures(**sbat, preset="sbat-msrvtt")["CIDEr"] == 51.6
    assert figures(**sbat) == figures(**sbat, preset="sbat-msrvtt", category=None) == {}


def test_a_table_lists_its_overrides_and_limits_and_keeps_advice_out_of_the_caption():
    sweep, overrides = load_sweep("sbat-table", seeds=[0]), ["sbat.width=64"]
    scores = Scores({"CIDEr": 1.0}, "", ["No METEOR: install Java."], {"v": {"CIDEr": 1.0}})
    corpora = dict.fromkeys(sweep.rows, corpus_like("msvd", notes=["Two ids clash."]))
    summary = summarise(sweep, sweep.settings(overrides), corpora, dict.fromkeys(sweep.rows, (scores,)), overrides)
    for text in (tables.markdown(summary), tables.latex(summary)):
        assert "sbat-msvd, with the overrides sbat.width=64." in text
        assert "leaves out the variation between seeds" in text
        assert "differs from it in sbat.width." in text
    assert "Two ids clash.\nNo METEOR: install Java." in tables.markdown(summary)
    assert "Java" not in tables.latex(summary)


def test_every_row_of_the_ingredients_changes_one_setting():
    assert [len(changes) for changes in load_sweep("best-ingredients").rows.values()] == [0, *[1] * 8]
    rows = load_sweep("best-ingredients").settings()
    assert rows["No neighbours"].train == rows["best"].train  # so the two share their models


def test_tables_give_mean_spread_and_gain_and_keep_names_as_text():
    assert (
        "| plain | 12.0 ± 2.0 | baseline |\n| =a\\|b\\_c | 21.0 ± 1.7 [89.5] | +9.0 (-1.2 to +15.0) |"
        in tables.markdown(SUMMARY)
    )
    assert r"\caption{50\% \& more. A note.}" in tables.latex(SUMMARY)
    assert r"=a\textbar{}b\_c & 21.0 $\pm$ 1.7" in tables.latex(SUMMARY)
    row = list(csv.DictReader(tables.comma_separated(SUMMARY).splitlines()))[1]
    assert (row["model"], row["CIDEr"], row["gain low"], row["CIDEr in the paper"]) == (
        "'=a|b_c",
        "21.0",
        "-1.24",
        "89.5",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("curve.limit = [100, 200]", "'100' and '200' differ in limit"),
        ("curve.extract.precision = ['fp32', 'bf16']", r"differ in extract\.precision"),
        ("rows = { a = {}, b = { extract.weights.c3d = 'mine.pth' } }", r"differ in extract\.weights\.c3d"),
        ("curve.seed = [1, 2]", "cannot set the seed"),
    ],
)
def test_rows_whose_difference_would_be_ignored_are_refused(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_sweep(str(tmp_path / "mine.toml"), "tdam-msvd").settings()


def test_a_rows_paths_are_relative_to_the_sweep_file(tmp_path):
    (tmp_path / "vectors.txt").touch()
    (tmp_path / "mine.toml").write_text("rows = { a = {}, b = { words.vectors = 'vectors.txt' } }")
    rows = load_sweep(str(tmp_path / "mine.toml"), "tdam-msvd").settings()
    assert rows["b"].words.vectors == str(tmp_path.resolve() / "vectors.txt")


def grid(tmp_path, text, preset="laptop-sbat"):
    (tmp_path / "mine.toml").write_text(f"[grid]\n{text}")
    return load_sweep(str(tmp_path / "mine.toml"), preset)


def test_a_grid_has_a_row_for_every_combination(tmp_path):
    rows = grid(tmp_path, "train.learning_rate = [1e-3, 3e-3]\nsbat.dropout = [0.1, 0.3]").settings()
    assert {name: (row.train.learning_rate, row.model_config.dropout) for name, row in rows.items()} == {
        "train.learning_rate=0.001, sbat.dropout=0.1": (0.001, 0.1),
        "train.learning_rate=0.001, sbat.dropout=0.3": (0.001, 0.3),
        "train.learning_rate=0.003, sbat.dropout=0.1": (0.003, 0.1),
        "train.learning_rate=0.003, sbat.dropout=0.3": (0.003, 0.3),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps = 4", "steps needs a list"),
        ("steps = []", "steps needs a list"),
        ("seed = [1, 2]", "cannot set the seed"),
        ("train.learnig_rate = [1, 2]", "Did you mean train.learning_rate"),
        ("steps = [4, 8]\ntdam.width = [8, 16]", "'steps=4, tdam.width=8' and 'steps=4, tdam.width=16' are the same"),
        ("steps = [4]\n[rows.a]", "give one of these"),
        ("[curve]\nsteps = [4]\nsbat.width = [8]", r"write \[grid\]"),
        (f"steps = {[*range(1, 41)]}\nsearch.beam = {[*range(1, 41)]}", "1,600 combinations, and the limit is 1,000"),
    ],
)
def test_a_grid_that_cannot_be_meant_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        grid(tmp_path, text).settings()


def summary_of(sweep, *rows):
    """`rows` has each row's CIDEr for each seed, which all of 20 videos get."""
    scores = {
        name: [Scores({"CIDEr": cider}, "", [], {str(n): {"CIDEr": cider} for n in range(20)}) for cider in ciders]
        for name, ciders in zip(sweep.rows, rows, strict=True)
    }
    corpus = corpus_like(None)
    corpus.counts["val"] = corpus.counts["test"]
    return summarise(sweep, sweep.settings(), dict.fromkeys(sweep.rows, corpus), scores)


def test_the_winner_has_the_best_mean_and_is_held_against_every_other_row(tmp_path):
    sweep = grid(tmp_path, "steps = [1, 2, 3]")
    clear = summary_of(sweep, [30, 31, 32], [40, 41, 42], [20, 21, 22])
    assert (clear.best.name, clear.best.runner_up, clear.best.within_noise) == ("steps=2", "steps=1", [])
    # Student's t with 4 degrees of freedom: 2.776 * sqrt(1/3 + 1/3) = 2.27
    assert "+10.0 (+7.7 to +12.3) over the next, steps=1. The lead is outside the noise, against" in clear.notes[-1]
    erratic = summary_of(sweep, [30, 31, 32], [40, 41, 42], [0, 21, 60])
    assert (erratic.best.name, erratic.best.runner_up, erratic.best.within_noise) == ("steps=2", "steps=1", ["steps=3"])
    assert "within the noise: 1 of the other rows" in erratic.notes[-1]
    assert "other seeds may reverse it" in summary_of(replace(sweep, seeds=[0]), [30], [40], [20]).notes[-1]


def test_a_grid_may_repeat_a_run_which_is_then_no_rival_of_itself(tmp_path):
    sweep = grid(tmp_path, "step2.epochs = [0, 1]\nstep2.learning_rate = [1e-5, 1e-4]")
    best = summary_of(sweep, [40, 41, 42], [40, 41, 42], [20, 21, 22], [30, 31, 32]).best
    assert (best.runner_up, best.within_noise) == ("step2.epochs=1, step2.learning_rate=0.0001", [])
