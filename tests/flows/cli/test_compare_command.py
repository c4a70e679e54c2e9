import json
from pathlib import Path

import pytest

import reelcap
from reelcap.data.errors import InputError
from tests.support.commands import command
from tests.support.tiny_dataset import HOSTILE

REFERENCES = {f"v{n}": [f"thing{n} moves over place{n}", f"thing{n} is near place{n}"] for n in range(30)}
GOOD = {video: texts[0] for video, texts in REFERENCES.items()}
POOR = GOOD | {f"v{n}": HOSTILE for n in range(15)}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))  # no Java
    for name, captions in {"good": GOOD | {"v30": "alone"}, "poor": POOR}.items():
        Path(f"{name}.json").write_text(json.dumps([{"image_id": v, "caption": c} for v, c in captions.items()]))
    rows = [f"{video},{text}" for video, texts in (REFERENCES | {"v30": ["other"]}).items() for text in texts]
    Path("one.csv").write_text("\n".join(["video,caption", *rows[:20]]))
    Path("two.csv").write_text("\n".join(["video,caption", *rows[20:]]))


def compare(*arguments):
    return command("compare", *arguments, "--references", "one.csv", "two.csv")


def test_both_are_scored_on_their_common_clips_and_the_interval_is_of_b_minus_a():
    result = compare("good.json", "poor.json", "--json")
    figures = json.loads(result.stdout)
    assert list(figures) == ["BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "ROUGE-L", "CIDEr"]
    for side, captions in {"a": GOOD, "b": POOR}.items():
        alone = reelcap.score(captions, REFERENCES)
        assert [figures[metric][side] for metric in figures] == pytest.approx([alone[metric] for metric in figures])
    assert all(one["interval"][0] < one["b"] - one["a"] < one["interval"][1] < 0 for one in figures.values())
    assert "only A predicted, left out (1): v30" in result.stderr
    assert compare("good.json", "poor.json").stdout.count("A is better") == 6
    with pytest.warns(UserWarning, match="METEOR"):
        assert reelcap.compare(GOOD, GOOD, REFERENCES)["CIDEr"]["interval"] == [0, 0]


def test_the_page_has_the_clips_that_differ_and_spares_other_files():
    compare("good.json", "poor.json", "--out", "out")
    page = Path("out/compare.html").read_text()
    assert page.count('"sides":') == 15 and "<img src=x" not in page
    assert "v30" in " ".join(json.loads(Path("out/compare.json").read_bytes())["notes"])
    compare("poor.json", "good.json", "--out", "out")
    Path("mine.html").write_text("mine")
    with pytest.raises(InputError, match=r"mine\.html.*--overwrite"):
        compare("good.json", "poor.json", "--out", "mine.html")


def test_a_run_is_compared_by_its_folder_and_lends_its_filmstrips(first_run):
    Path("other.csv").write_text("video,caption\nclip10,a dog\nclip11,a cat")
    command("compare", first_run / "out", "other.csv", "--out", "a.html", "--references", first_run / "captions.csv")
    assert Path("a.html").read_text().count('"filmstrip": "/9j/') == 2


def test_score_warns_of_a_second_system_among_the_references():
    warned = command("score", "good.json", "poor.json", "one.csv", "two.csv").stderr
    assert "reelcap compare good.json poor.json --references one.csv two.csv" in warned
    for person in (0, 1):
        Path(f"person{person}.json").write_text(json.dumps({v: texts[person] for v, texts in REFERENCES.items()}))
    for references in (["one.csv", "two.csv"], ["person0.json"]):
        assert "compare" not in command("score", "poor.json", *references).stderr
    assert "If one is a second system's" in command("score", "poor.json", "good.json", "person1.json").stderr
