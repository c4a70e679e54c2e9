from types import SimpleNamespace

import numpy as np
import pytest

from reelcap.data.datasets.dataset import Clip
from reelcap.pipeline.evaluation import baselines
from reelcap.pipeline.metrics.scoring import score

DOG, CAT, BIRD = "a dog runs in the park", "one cat drinks some milk", "birds fly over water"
CLIPS = {
    "train": [(0, (DOG, "the dog runs")), (0, (DOG, "a pet")), (0, (DOG,)), (1, ("milk", CAT, CAT)), (2, (BIRD,))],
    "val": [(1, (CAT, CAT)), (2, (BIRD, "gulls")), (0, (DOG, DOG))],
}


def measure(monkeypatch, splits):
    """The first stream tells each clip's kind, in numbers far smaller than those of the second, which never varies."""
    clips = {
        split: [Clip(f"{split}{at}", captions, split) for at, (_, captions) in enumerate(rows)]
        for split, rows in splits.items()
    }
    kinds = {
        f"{split}{at}": np.eye(3)[[kind]] / 100 for split, rows in splits.items() for at, (kind, _) in enumerate(rows)
    }
    streams = {"kind": kinds, "silence": dict.fromkeys(kinds, np.full((1, 3), 50.0))}
    manifests = [SimpleNamespace(identity=SimpleNamespace(name=name), width=3) for name in streams]
    monkeypatch.setattr(baselines, "open_features", lambda manifest, cache: streams[manifest.identity.name])
    monkeypatch.setenv("PATH", "")
    return baselines.measure_baselines(SimpleNamespace(clips=clips, manifests=manifests, language="en"), ["val"], None)


def test_each_baseline_scores_as_its_captions_do(monkeypatch):
    found = measure(monkeypatch, CLIPS)
    references = {str(at): captions for at, (_, captions) in enumerate(CLIPS["val"])}
    assert (found.caption, found.constant_streams) == (DOG, ["silence"])
    for name, captions in {"constant": [DOG] * 3, "nearest": [CAT, BIRD, DOG]}.items():
        assert found.scores["val"][name] == score(dict(zip(references, captions, strict=True)), references).values
    # Two clips' people agree wholly, and those of the third not at all.
    assert found.scores["val"]["person"]["ROUGE-L"] == pytest.approx(200 / 3)


def test_without_training_clips_or_a_second_reference_there_is_no_baseline(monkeypatch):
    assert list(measure(monkeypatch, CLIPS | {"train": []}).scores["val"]) == ["person"]
    assert measure(monkeypatch, {"train": [], "val": [(0, (DOG,)), (1, (CAT,))]}).scores == {}
