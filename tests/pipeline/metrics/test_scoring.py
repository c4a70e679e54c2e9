import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from reelcap.pipeline.metrics.java import JavaError, filter_lines, ptb_tokenize
from reelcap.pipeline.metrics.score_files import score_files
from reelcap.pipeline.metrics.scoring import score, score_splits
from tests.support.java import put_java_on_path, require_java

PREDICTIONS = {"1": "A man is playing guitar.", "2": "a cat drinks milk", "3": "two dogs are running in the park"}
REFERENCES = {
    "1": ["a man is playing a guitar", "a person plays the guitar"],
    "2": ["a cat is drinking milk", "the cat drinks from a bowl"],
    "3": ["two dogs run in the park", "dogs are running on grass"],
}
# What pycocoevalcap's own wrappers give for them.
EXPECTED = {
    "BLEU-1": 100,
    "BLEU-2": 87.7058,
    "BLEU-3": 67.5106,
    "BLEU-4": 45.7883,
    "ROUGE-L": 77.6017,
    "CIDEr": 305.579,
}


def test_scores_without_java():
    scores = score(PREDICTIONS, REFERENCES | {"unscored": ["a man is playing"]}, java=False)
    assert scores.values == pytest.approx(EXPECTED, abs=1e-3)
    assert scores.per_video["2"]["CIDEr"] == pytest.approx(218.453, abs=1e-3)
    assert scores.per_video["2"]["BLEU"] == [4, 2, 0, 0, 4, 3, 2, 1, 4, 5]
    assert "too few videos (3)" in scores.notes[0]


@pytest.mark.slow
def test_java_scores_each_split_under_a_german_locale_and_writes_nothing_into_its_install(monkeypatch):
    require_java()
    monkeypatch.setenv("_JAVA_OPTIONS", "-Duser.language=de -Duser.country=DE")
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    install = Path(next(iter(find_spec("pycocoevalcap").submodule_search_locations)))
    changed = [(install / folder).stat().st_mtime_ns for folder in ("tokenizer", "meteor")]
    broken_up = {video: [text.replace(" ", "\r\u2028\n") for text in texts] for video, texts in REFERENCES.items()}
    awkward = ({"1": "", "2": "a ||| b", "3": "a dog"}, {"1": ["a man", "..."], "2": ["a ||| b"], "3": ["a dog"]})

    scores = score_splits({"val": awkward, "test": (PREDICTIONS, broken_up)})

    assert scores["test"].values == pytest.approx(EXPECTED | {"METEOR": 47.7588}, abs=1e-3)
    assert scores["test"].tokenizer.startswith("Stanford")
    # Each equals one of its references, the empty caption too, since "..." has no words.
    assert [video["ROUGE-L"] for video in scores["val"].per_video.values()] == pytest.approx([100, 100, 100])
    assert [video["METEOR"][20] for video in scores["val"].per_video.values()] == [0, 0, 0]  # no fragments
    assert [(install / folder).stat().st_mtime_ns for folder in ("tokenizer", "meteor")] == changed


def test_no_caption_changes_how_its_neighbours_are_tokenised():
    require_java()
    hostile = ['<a href="x', 'y">', "<!-- x", "-->", "a\rb\x85c\u2029d\x0b", "", "=1+1", "<script>"]
    tokenised = ptb_tokenize([text for caption in hostile for text in (caption, "A man's café.")])
    assert tokenised[1::2] == ["a man 's café"] * len(hostile)


def test_a_script_that_the_ptb_tokenizer_damages_is_tokenised_in_python():
    require_java()
    scores = score({"1": "ಒಬ್ಬ ಮನುಷ್ಯ", "2": "ನಾಯಿ"}, {"1": ["ಒಬ್ಬ ಮನುಷ್ಯ"], "2": ["ನಾಯಿ"]}, meteor=False)
    assert scores.tokenizer == "Reelcap (Python)"
    assert scores.per_video["1"]["BLEU"][-2] == 2  # words


@pytest.mark.parametrize("script", [None, "echo 'Unable to locate a Java Runtime.' >&2; exit 1"])
def test_without_a_working_java_the_other_scores_come_with_one_line_on_meteor(monkeypatch, tmp_path, script):
    monkeypatch.setenv("PATH", str(tmp_path))
    if script:
        put_java_on_path(monkeypatch, tmp_path, script)
    scores = score(PREDICTIONS, REFERENCES)
    assert scores.values == pytest.approx(EXPECTED, abs=1e-3)
    assert ["install Java" in note for note in scores.notes if "METEOR" in note] == [True]


def test_java_programs_that_fail_or_lose_lines_cost_only_meteor(monkeypatch, tmp_path):
    put_java_on_path(monkeypatch, tmp_path, 'case "$*" in *meteor*) echo OutOfMemoryError >&2; exit 1;; esac; echo a')
    scores = score(PREDICTIONS, REFERENCES)
    assert scores.values == pytest.approx(EXPECTED, abs=1e-3)
    assert "answered 9 lines with 1" in scores.notes[0]
    assert "exit status 1: OutOfMemoryError" in scores.notes[1]


def test_a_java_that_hangs_is_given_up(monkeypatch, tmp_path):
    put_java_on_path(monkeypatch, tmp_path, "exec /bin/sleep 600")
    with pytest.raises(JavaError, match="no answer"):
        filter_lines("meteor", [], ["a"], timeout_seconds=0.2)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a child with its parent")
def test_java_ends_when_its_parent_is_killed(monkeypatch, tmp_path):
    # The stand-in keeps the parent's output open for as long as it lives, so the end of that output is its death.
    put_java_on_path(monkeypatch, tmp_path, "exec >/proc/$PPID/fd/1; echo started; exec /bin/sleep 600")
    code = "from reelcap.pipeline.metrics.java import java_available; java_available()"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, bufsize=0) as parent:
        assert parent.stdout.readline() == b"started\n"
        parent.kill()
        assert parent.communicate(timeout=120)[0] == b""


@pytest.mark.slow
def test_scns_published_scores_are_reproduced(shared):
    require_java()
    scores = score_files(shared / "msvd/scn_predictions.json", [shared / "msvd/sents_test_lc_nopunc.txt"]).scores
    published = {"BLEU-4": 51.096, "METEOR": 33.541, "ROUGE-L": 70.554, "CIDEr": 77.673}
    assert {metric: round(scores.values[metric], 3) for metric in published} == published
