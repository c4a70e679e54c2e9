import json

import pytest
import typer
from typer.testing import CliRunner

from reelcap.data.errors import InputError
from reelcap.flows.cli.commands.score import score

CAT, DOG, MAN = "one cat drinks milk", "two dogs run outside", "some man plays guitar"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))  # no Java, which these tests are not about

    def invoke(predictions, references, options=("--json",)):
        results = [{"image_id": video, "caption": caption} for video, caption in predictions]
        (tmp_path / "predictions.json").write_text(json.dumps(results))
        (tmp_path / "references.json").write_text(json.dumps(references))
        (app := typer.Typer()).command()(score)
        files = [str(tmp_path / "predictions.json"), str(tmp_path / "references.json")]
        return CliRunner().invoke(app, [*files, *options], catch_exceptions=False)

    return invoke


def test_numbers_and_paths_find_their_videos(run):
    result = run([(7010, CAT), (7011, DOG), ("clips/c.mp4", MAN)], {"video7010": CAT, "video7011": DOG, "c": MAN})
    scores = json.loads(result.stdout)
    assert [scores[name] for name in ("BLEU-4", "ROUGE-L", "CIDEr")] == pytest.approx([100, 100, 1000])
    assert "too few videos" in result.stderr


def test_missing_unknown_and_empty_predictions_are_named(run):
    result = run([("a", CAT), ("b", ""), ("z", MAN)], {"a": CAT, "b": DOG, "c": MAN})
    scores = json.loads(result.stdout)
    assert (scores["scored"], scores["expected"], scores["missing"], scores["unknown"]) == (2, 3, ["c"], ["z"])
    assert scores["ROUGE-L"] == pytest.approx(50)
    assert "Scores cover 2 of 3 videos" in result.stderr
    assert "Empty predictions, which score 0 (1): b." in result.stderr


def test_only_the_predicted_split_is_expected(run):
    references = {video: {"caption": CAT, "split": "test" if video < "d" else "train"} for video in "abcde"}
    assert "Scored 2 of 3 videos" in run([("a", CAT), ("b", CAT)], references, options=()).stdout


@pytest.mark.parametrize(
    ("ids", "known", "cause"),
    [
        ([1], ["video1", "vid1"], "ambiguous; it could mean vid1, video1"),
        ([0, 1, 2], ["vid1", "vid2", "vid3"], "numbered one apart"),
        ([1301, 1302, 1303], ["1300", "1301", "1302"], "numbered one apart"),
        ([7], ["007"], r"none of its ids \(7\)"),
        (["a", "a.mp4"], ["a"], "more than one prediction for a"),
    ],
)
def test_doubtful_ids_are_refused(run, ids, known, cause):
    with pytest.raises(InputError, match=cause):
        run([(video, CAT) for video in ids], dict.fromkeys(known, CAT))
