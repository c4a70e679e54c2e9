"""Every number among the settings has both limits, and works or is refused in words at each."""

import math
import re
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from reelcap.data.errors import InputError
from reelcap.pipeline.runs import stages
from reelcap.pipeline.settings.keys import _options, known_keys
from reelcap.pipeline.settings.loading import load_settings
from reelcap.pipeline.training import initialise
from tests.support.tiny_dataset import corpus_of

NUMBERS = {name: key for name, key in known_keys().items() if {int, float} & set(_options(key.kind))}
EDGES = [f"{name}={edge}" for name, key in NUMBERS.items() for edge in (key.low, key.high)]


@pytest.mark.parametrize("name", NUMBERS)
def test_a_number_beyond_its_limits_is_refused_by_name(name):
    assert math.isfinite(NUMBERS[name].high - NUMBERS[name].low)
    for value in (NUMBERS[name].low - 1, NUMBERS[name].high + 1, "nan", "inf", "9" * 400, "9" * 5000):
        with pytest.raises(InputError, match=f"{name} must be") as refusal:
            load_settings("demo", [f"{name}={value}"])
        assert len(str(refusal.value)) < 200


def test_a_version_1_file_keeps_values_that_meant_no_limit(tmp_path):
    (tmp_path / "old.toml").write_text("version = 1\nbase = 'demo'\nextract = { max_failed = 5.0, workers = 1000 }")
    extract = load_settings(tmp_path / "old.toml").extract
    assert (extract.max_failed, extract.workers) == (1, 256)


def run(tiny, monkeypatch, edges):
    """Both phases and the search. Training is ended by its first epoch's end if it was to be long."""
    monkeypatch.setattr(initialise, "free_bytes", lambda device: 1e8)
    model = "tdam" if any(edge.startswith("tdam.") for edge in edges) else "sbat"
    quick = ["train.epochs=1", "train.max_steps=2", "step2.epochs=1", "train.keep_captions=true", f"model={model}"]

    def watch(done, total, history):
        if total > 1000 and history:
            raise InterruptedError

    with suppress(InputError, InterruptedError):
        chosen, corpus, cache = tiny.settings(*quick, *edges), tiny.corpus, tiny.cache
        if any(edge.startswith(("extract.", "steps")) for edge in edges):
            corpus = corpus_of(chosen, tiny.videos, tiny.captions, cache := cache.with_name(edges[0]))
        trained = stages.train(chosen, corpus, cache, watch)
        trained = stages.step2(chosen, corpus, trained, cache, watch) if chosen.step2.epochs else trained
        return stages.predict(chosen, corpus, trained, ["test"], cache)
    return None


@pytest.mark.slow
def test_every_edge_gives_a_model_or_a_message(tiny, monkeypatch):
    finished = [edge for edge in EDGES if run(tiny, monkeypatch, [edge])]
    assert len(finished) > 0.85 * len(EDGES)


@settings(max_examples=12, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(
        st.sampled_from([edge for edge in EDGES if not re.search("^extract|^steps|blocks", edge)]),
        min_size=3,
        max_size=3,
    )
)
def test_edges_together_give_a_model_or_a_message(tiny, monkeypatch, edges):
    predictions = run(tiny, monkeypatch, edges)
    assert not predictions or len(stages.read(predictions, "captions.json")["test"]) == 2


def test_a_model_that_diverges_or_cannot_fit_is_refused(tiny):
    with pytest.raises(InputError, match="diverged"):
        stages.train(tiny.settings("train.learning_rate=10", "train.weight_decay=100"), tiny.corpus, tiny.cache)
    with pytest.raises(InputError, match=r"GB are free\. Lower its sizes.* sbat"):
        stages.train(tiny.settings("sbat.width=8192", "sbat.encoder_blocks=100"), tiny.corpus, tiny.cache)
