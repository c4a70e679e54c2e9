import pytest
import torch

from tests.support.models import START, logits_of, one_caption, random_streams, tiny_model

WORDS = [5, 9, 4, 11]
VARIANTS = {
    "tdam": {},
    "not linked": {"linked": False},
    "attention": {"decoder": "attention"},
    "deep": {"decoder": "deep"},
}


def lstm(layer, x, state, suffix=""):
    w, u, b, c = (getattr(layer, name + suffix) for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"))
    i, f, g, o = (w @ x + u @ state[0] + b + c).chunk(4)
    cell = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
    return o.sigmoid() * cell.tanh(), cell


def attend(layer, items, query):
    """Eq. 1 to 3, and 5 to 7."""
    scores = [layer.score.weight[0] @ torch.tanh(layer.key(item) + layer.query.weight @ query) for item in items]
    return sum(score.exp() * item for score, item in zip(scores, items, strict=True)) / sum(s.exp() for s in scores)


def paper_run(model, streams, words):
    config, zero = model.config, (torch.zeros(8), torch.zeros(8))
    inputs = [model.project(torch.cat(step)) for step in zip(*(stream[0] for stream in streams), strict=True)]
    forward, backward = [zero], [zero]
    for x, y in zip(inputs, reversed(inputs), strict=True):
        forward.append(lstm(model.encoder, x, forward[-1], "_l0"))
        backward.append(lstm(model.encoder, y, backward[-1], "_l0_reverse"))
    video = [torch.cat([f[0], b[0]]) for f, b in zip(forward[1:], backward[:0:-1], strict=True)] + [torch.zeros(16)]

    first = second = top = zero
    read, logits, gates = [], [], []
    for word in words:
        read.append(model.embedding.weight[word])
        a = attend(model.visual_attention, video, top[0])
        first = lstm(model.lstms[0], torch.cat([read[-1], a]), first)
        if config.decoder == "attention":
            top = first
        elif config.decoder == "deep":
            second = lstm(model.lstms[1], first[0], second)
            top = lstm(model.lstms[2], second[0], top)
        else:
            attended = attend(model.text_attention, read, a if config.linked else top[0])
            second = lstm(model.lstms[1], torch.cat([attended, a]), second)
            gates.append(torch.sigmoid(model.gate[0].weight[0] @ first[0]))  # eq. 8
            top = lstm(model.lstms[2], gates[-1] * first[0] + (1 - gates[-1]) * second[0], top)  # eq. 9
        logits.append(model.output(top[0]))
    return torch.stack(logits), gates


def lively(**changes):
    """Weights large enough that the attentions are far from uniform, so that a wrong query would show."""
    model = tiny_model("tdam", **changes).requires_grad_(False)
    for weight in model.parameters():
        weight.normal_(std=0.7)
    return model


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_equals_loops_written_from_the_equations(variant):
    model, streams = lively(**VARIANTS[variant]), random_streams(1)
    assert len(model.lstms) == (1 if variant == "attention" else 3)
    expected, _ = paper_run(model, streams, [START, *WORDS])
    torch.testing.assert_close(logits_of(model, streams, WORDS), expected, atol=1e-4, rtol=0)


def test_the_explanation_holds_the_gates_of_eq_8():
    model, streams = lively(), random_streams(1)
    seen = model.explain(streams, None, one_caption(model, WORDS))
    torch.testing.assert_close(seen.gates, torch.stack(paper_run(model, streams, [START, *WORDS])[1]))
    assert seen.attention.shape == (5, 12)
    assert (seen.attention.sum(dim=-1) < 1).all()  # the rest went to the blank step
