"""Cache keys stay as they were released, also when a later release gains settings."""

import json
import subprocess
import sys

import pytest

from tests.support import cache_keys

pytestmark = pytest.mark.usefixtures("released")

KEYS = {
    "sbat train": "train-33dd4fddf1a45ffb849b7d60",
    "sbat step 2": "step2-9cfa93d18e3ee0a2dd863f7b",
    "sbat predict": "predict-2997b4ac7c09f01cc0d2379c",
    "sbat run": "5119198017b807908d893f9e",
    "tdam train": "train-3bcd00b93a74713430d56bbe",
    "tdam step 2": "step2-2a6df000c0d66e9fbbca173b",
    "tdam predict": "predict-2997b4ac7c09f01cc0d2379c",
    "tdam run": "390079fab06ca0e52d4d317f",
    "captions": "66256ea9fad9a5264c17cee7",
    "captions of scenes": "2b8256adf99e14604270ef80",
    "captions of a vlm": "186c6b6ef5e6b4591fc7f327",
    "captions of a server": "b23c7aebccdcd88d724b658e",
    "speech": "e1ba8e6085168d9b44240183",
}
"""As release 5643dad made them, but for step 2, whose version has been raised. Only a raised version may change one."""

RUNS = {"sbat run", "tdam run"}
TRAINING = {"sbat train", "sbat step 2", "tdam train", "tdam step 2"}
CAPTIONS = {name for name in KEYS if name.startswith("captions")}
CHANGED_BY = {
    "sbat": {"sbat train", "sbat step 2", *RUNS},
    "tdam": {"tdam train", "tdam step 2", *RUNS},
    "inputs": TRAINING | RUNS,
    "words": TRAINING | RUNS,
    "train": TRAINING | RUNS,
    "step2": {"sbat step 2", "tdam step 2", *RUNS},
    "search": {"sbat predict", "tdam predict", *RUNS, *CAPTIONS},
    "scenes": {"captions of scenes"},
    "speech": {"speech"},
    "vlm": {"captions of a vlm"},
    "server": {"captions of a server"},
}


def printed_keys(*options):
    return json.loads(subprocess.check_output([sys.executable, cache_keys.__file__, *options]))


def test_the_keys_are_the_releases():
    assert printed_keys() == {"": KEYS}


def test_an_added_setting_in_any_table_changes_keys_only_when_it_is_set():
    keys = printed_keys("--added")
    assert keys.pop("") == KEYS
    changed = {table: {name for name, key in now.items() if key != KEYS[name]} for table, now in keys.items()}
    assert changed == CHANGED_BY
