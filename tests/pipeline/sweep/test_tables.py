import csv
from dataclasses import replace
from types import SimpleNamespace

import pytest

from data.errors import InputError
from data.store.identity import Identity
from pipeline.corpus import Counts
from pipeline.load_settings import names_in
from pipeline.sweep import tables
from pipeline.sweep.definition import SWEEPS, load_sweep
from pipeline.sweep.summary import Row, Summary, published

SUMMARY = Summary(
    "50% & more",
    "",
    ["CIDEr"],
    [
        Row("plain", {"CIDEr": [10, 12, 14]}, None, {}),
        Row("=a|b_c", {"CIDEr": [20, 20, 23]}, (9, -1.24, 15), {"CIDEr": 89.5}),
    ],
    ["A note."],
)


@pytest.mark.parametrize("name", names_in(SWEEPS))
def test_every_ready_sweep_has_distinct_rows_and_a_published_figure_for_each_or_none(name):
    sweep = load_sweep(name)
    assert len(sweep.settings()) > 1
    assert all(list(figures) == list(sweep.rows) for figures in sweep.paper.values())


def test_rows_that_would_be_one_run_are_refused():
    with pytest.raises(InputError, match=r"'TDAM \(M\)' and 'TDAM \(M-S\)' are the same run"):
        load_sweep("tdam-table").settings(["step2.epochs=0"])
    with pytest.raises(InputError, match="are the same run"):
        load_sweep("sbat-alpha", preset="laptop-tdam").settings()


def test_the_papers_figure_is_shown_only_for_its_whole_split_and_its_extractors():
    sweep, real = load_sweep("tdam-table"), Identity("inception_v3.tf_in1k", 60, "digest", "", 1)
    settings = sweep.settings()["TDAM (I)"]

    def figures(settings=settings, standard="msvd", identity=real, scored=670):
        corpus = SimpleNamespace(standard=standard, identities=[identity], counts={"test": Counts(670, scored, 0, 0)})
        return published(sweep, "TDAM (I)", settings, corpus)

    assert figures() == {"METEOR": 35.2, "BLEU-4": 52.6, "CIDEr": 85.0, "ROUGE-L": 71.2}
    assert figures(standard="msrvtt")["CIDEr"] == 44.9
    assert figures(standard=None) == figures(scored=669) == figures(identity=replace(real, seeded=True)) == {}
    assert figures(replace(settings, steps=24)) == figures(replace(settings, streams={"image": "resnet18"})) == {}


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
