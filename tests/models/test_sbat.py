import math
from dataclasses import replace

import pytest
import torch

from reelcap.models.sbat.attention import Attention, KeyChoice
from reelcap.models.sbat.config import SbatConfig
from tests.support.models import CONFIGS, SIZES, START, logits_of, one_caption, random_streams, tiny_model

WORDS = [5, 9, 4, 11]
VARIANTS = {
    "full": {},
    "vanilla": {"keys": "all", "cross_modal": False},
    "without cross-modal": {"cross_modal": False},
    "without local": {"local": False},
    "sample": {"keys": "sample"},
}


def kept_keys(row, query, method, n, alpha, r):
    """Eq. 16 to 18 and 26, one number at a time."""
    if method == "all":
        return list(range(len(row)))
    if method == "sample":
        chosen = {int((k + 0.5) * len(row) / n) for k in range(n)}
    else:
        jumps = [abs(row[j] - row[j - 1]) if j else abs(row[0]) for j in range(len(row))]
        starred = [alpha * jump + (1 - alpha) * logit for jump, logit in zip(jumps, row, strict=True)]
        chosen = {j for j, value in enumerate(starred) if value >= sorted(starred, reverse=True)[n - 1]}
    return [j for j in range(len(row)) if j in chosen or (r is not None and abs(query - j) <= r)]


def multihead(layer, query, sources, position=0, method="all", n=0, alpha=0, r=None):
    """Eq. 2 to 4 for one query."""
    width = len(query)
    size, heads = width // layer.heads, []
    for start in range(0, width, size):
        q = layer.query(query)[start : start + size]
        keys = [layer.key_value(source)[start : start + size] for source in sources]
        values = [layer.key_value(source)[width + start : width + start + size] for source in sources]
        row = [float(q @ key) / math.sqrt(size) for key in keys]
        kept = kept_keys(row, position, method, n, alpha, r)
        heads.append(sum(math.exp(row[j]) * values[j] for j in kept) / sum(math.exp(row[j]) for j in kept))
    return layer.out(torch.cat(heads))


def feed_forward(layer, x):
    return layer.norm(x + layer.narrow(layer.widen(x).clamp(min=0)))


def position(step, width):
    angles = [step / 10000 ** (2 * (i // 2) / width) for i in range(width)]
    return torch.tensor([math.cos(angle) if i % 2 else math.sin(angle) for i, angle in enumerate(angles)])


def paper_logits(model, config, streams, words):
    sparse = {"method": config.keys, "n": config.n, "alpha": config.alpha, "r": config.r if config.local else None}

    def encoder_layer(layer, xs, sources):
        attended = [layer.norm(x + multihead(layer.attention, x, sources, i, **sparse)) for i, x in enumerate(xs)]
        return [feed_forward(layer.feed_forward, x) for x in attended]

    image, motion = (
        [project(x) + position(step, config.width) for step, x in enumerate(stream[0])]
        for project, stream in zip(model.project_streams, streams, strict=True)
    )
    for block in model.encoder:
        image, motion = encoder_layer(block.within[0], image, image), encoder_layer(block.within[1], motion, motion)
        if config.cross_modal:
            image, motion = encoder_layer(block.across[0], image, motion), encoder_layer(block.across[1], motion, image)
    xs = [model.project_words(model.embedding.weight[w]) + position(t, config.width) for t, w in enumerate(words)]
    for block in model.decoder:
        xs = [block.words_norm(x + multihead(block.words, x, xs[: t + 1])) for t, x in enumerate(xs)]  # eq. 8
        for t, x in enumerate(xs):
            contexts = [
                multihead(layer, x, stream, method=config.keys, n=config.decoder_n)  # eq. 9 and 10
                for layer, stream in zip(block.video, (image, motion), strict=True)
            ]
            xs[t] = feed_forward(block.feed_forward, block.video_norm(x + multihead(block.hierarchy, x, contexts)))
    return torch.stack([model.output(x) for x in xs])


@pytest.mark.parametrize("variant", VARIANTS)
@torch.no_grad()
def test_each_variant_equals_loops_written_from_the_equations(variant):
    model, streams = tiny_model("sbat", **VARIANTS[variant]), random_streams(1)
    expected = paper_logits(model, replace(CONFIGS["sbat"], **VARIANTS[variant]), streams, [START, *WORDS])
    torch.testing.assert_close(logits_of(model, streams, WORDS), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_fused_attention_gives_the_logits_and_gradients_of_the_plain_equations(variant, monkeypatch):
    model, streams = tiny_model("sbat", **VARIANTS[variant]), random_streams(1)
    found = []
    for fused_devices in (set(), {"cpu"}):
        monkeypatch.setattr("reelcap.models.sbat.attention.FUSED_DEVICES", fused_devices)
        logits = logits_of(model, streams, WORDS)
        found.append([logits, *torch.autograd.grad(logits.square().sum(), list(model.parameters()))])
        monkeypatch.setattr(Attention, "contexts", None)
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        {"keys": "all"},
        {"keys": "sample"},
        {"local": False},
        {"cross_modal": False},
        {"alpha": 0.0},
        {"n": 6},
        {"decoder_n": 8},
        {"r": 3},
    ],
    ids=str,
)
def test_each_switch_changes_the_output_of_the_same_weights(change):
    full, changed, streams = tiny_model("sbat"), tiny_model("sbat", **change), random_streams(1)
    assert not changed.load_state_dict(full.state_dict(), strict=False).missing_keys
    assert (logits_of(full, streams, WORDS) - logits_of(changed, streams, WORDS)).abs().max() > 1e-3


def scene_weights(long_logit, short_logit, choice):
    """The total attention to a long scene (15 steps) and to the short one (5 steps) after it."""
    attention = Attention(2, 1, choice)
    logits = torch.tensor([long_logit] * 15 + [short_logit] * 5) + torch.linspace(0, 1e-4, 20)  # no exact ties
    keys = torch.stack([logits * math.sqrt(2), torch.zeros(20)], dim=-1)
    scene = torch.tensor([[1.0, 0.0]] * 15 + [[0.0, 1.0]] * 5)
    return attention.attend(torch.tensor([[1.0, 0.0]]), keys[None], scene[None])[0].tolist()


def test_boundaries_rescue_a_short_scene_as_section_4_2_says():
    dense, sparse = scene_weights(1, 2, None), scene_weights(1, 2, KeyChoice("boundary", 2, 1.0, None))
    assert dense[1] == pytest.approx(math.e**2 / (3 * math.e + math.e**2), abs=1e-3)  # eq. 22
    assert sparse[1] == pytest.approx(math.e**2 / (math.e + math.e**2), abs=1e-3)  # eq. 24
    assert dense[1] < 0.5 < sparse[1]


def test_mixing_in_the_logits_keeps_a_long_scene_that_matters():
    weights = scene_weights(2, 1, KeyChoice("boundary", 6, 0.8, None))
    assert weights[0] == pytest.approx(5 * math.e**2 / (5 * math.e**2 + math.e), abs=1e-3)  # eq. 25
    assert weights[0] > scene_weights(2, 1, None)[0]


def test_ties_at_the_nth_value_are_all_kept():
    kept = KeyChoice("boundary", 2, 0.0, None).kept(torch.tensor([[3.0, 1.0, 1.0, 0.0, 1.0]]))
    assert kept.tolist() == [[True, True, True, False, True]]


@pytest.mark.parametrize(("steps", "n", "r"), [(80, 20, 4), (24, 6, 2), (12, 5, 1), (3, 3, 1)])
def test_default_n_and_r(steps, n, r):
    assert (SbatConfig().kept_keys(steps), SbatConfig().radius(steps)) == (n, r)


def test_the_attention_map_without_the_window_has_n_keys_a_head():
    model = tiny_model("sbat", heads=1, local=False)
    seen = model.explain(random_streams(1), None, one_caption(model, WORDS))
    assert (seen.self_attention > 0).sum(dim=-1).tolist() == [3] * SIZES.steps
    assert (seen.attention > 0).sum(dim=-1).tolist() == [4] * 5
