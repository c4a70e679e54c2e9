"""Small cases of the shapes in which datasets are published, each with the result that it must give."""

import functools
import json

import pytest

from reelcap.data.errors import InputError
from tests.support.commands import command

CASES = """
charades-semicolons charades-sta chinese-scores damage-unreported datainfo-captions-key descs-jsonl golden-caption
hf-split-folders import-stack-without-ids jpeg-folders label-studio llava lsmdc-tsv msrvtt-9k-lists panda-list-cell
prompt-column score-off-by-one sidecar-txt still-first-track timed-segments two-languages webvid-name youcook2-database
"""
LATER_CASES = "dense-submission didemo-chunks sharegpt4video suffixed-feature-files"
FOLDERS = dict.fromkeys(CASES.split(), "hard-inputs") | dict.fromkeys(LATER_CASES.split(), "reported-sound-and-forms")
CANNOT_TRAIN = {"datainfo-captions-key", "jpeg-folders"}  # one has only a val split, and the other no videos


@pytest.mark.parametrize("case", FOLDERS)
def test_a_published_shape_gives_its_right_result(shared, case, tmp_path, monkeypatch):
    expected = json.loads((shared / FOLDERS[case] / "expected.json").read_text())[case]
    monkeypatch.chdir(shared / FOLDERS[case] / case)
    monkeypatch.setenv("REELCAP_CACHE", str(tmp_path / "cache"))
    right = dict(expected["right"])
    try:
        result = command(*(tmp_path / "out" if word == "OUT" else word for word in expected["arguments"]))
        status, said = result.exit_code, result.output
    except InputError as error:
        status, said = 2, str(error)
    assert status == right.pop("status", int(case in CANNOT_TRAIN)), said
    assert right.pop("says", "") in " ".join(said.split())
    for path, value in right.items():
        found = functools.reduce(dict.get, path.split("."), json.loads(result.stdout))
        assert found >= value["at_least"] if isinstance(value, dict) else found == value
