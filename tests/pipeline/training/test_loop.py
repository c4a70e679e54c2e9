import numpy as np
import pytest
import torch

from reelcap.data.errors import InputError
from reelcap.data.text.vocabulary import SPECIAL, Vocabulary
from reelcap.models.rules import Rules
from reelcap.models.search import beam_search
from reelcap.pipeline.metrics.prepared import References
from reelcap.pipeline.model_folder.word_tokenizer import WordTokenizer
from reelcap.pipeline.settings.records import Step2Settings, TrainSettings
from reelcap.pipeline.training import losses
from reelcap.pipeline.training.batches import Batch
from reelcap.pipeline.training.feeding.bank import FeatureBank
from reelcap.pipeline.training.loop import Trainer
from reelcap.pipeline.training.losses import CheckForGaps, CrossEntropy
from tests.support.models import END, ONE_MARK, SPECIAL_IDS, logits_of, random_streams, tiny_model

VOCABULARY = Vocabulary([*SPECIAL, *"abcdefghij"])
CAPTIONS = [[[4, 5, 6, 7, 8], [4, 5, 6, 7]], [[9, 10, 11, 12], [13, 9, 10, 11, 12]]]
REFERENCES = References({str(v): [" ".join(VOCABULARY.decode(c)) for c in video] for v, video in enumerate(CAPTIONS)})


def bank(device="cpu"):
    streams = [
        {"0": np.array(stream[0]), "1": np.array(stream[1])} for stream in map(torch.Tensor.numpy, random_streams(2))
    ]
    return FeatureBank(streams, {"0": -1, "1": -1}, torch.device(device), 1e9)


def both_videos(device="cpu"):
    return next(bank(device).batches())


def fit(model, objective=None, validate=lambda model: 0.0, **settings):
    trainer = Trainer(model, objective or CrossEntropy(8), TrainSettings(**{"learning_rate": 0.02} | settings))
    return trainer.fit(bank(trainer.device), CAPTIONS, lambda model: {"val_cider": validate(model)}, seed=0)


def surprise(model, video, words):
    scores = logits_of(model, [s[video : video + 1] for s in random_streams(2)], words).log_softmax(dim=-1)
    return -sum(scores[t, word].item() for t, word in enumerate([*words, END]))


def surprise_when_sampling(model, video, words):
    """The special words are never drawn, END is not drawn first, and after 8 words it is certain."""
    logits, total = logits_of(model, [s[video : video + 1] for s in random_streams(2)], words), 0
    for t, word in enumerate([*words, END][:8]):
        total += (logits[t, [*range(4, 14), *[END] * (t > 0)]].logsumexp(dim=0) - logits[t, word]).item()
    return total


def gaps(**settings):
    return CheckForGaps(Step2Settings(**settings), REFERENCES, WordTokenizer(VOCABULARY), Rules(8))


@pytest.mark.parametrize("name", ["sbat", "tdam"])
def test_each_model_learns_to_tell_two_videos_apart(name, device):
    model = tiny_model(name, dropout=0.0).to(device)
    fit(model, epochs=120)
    found = beam_search(model, model.encode(both_videos(device).streams), Rules(8))
    assert [list(hypotheses[0].words) in video for hypotheses, video in zip(found, CAPTIONS, strict=True)] == [True] * 2


@pytest.mark.parametrize("special", [SPECIAL_IDS, ONE_MARK])
@pytest.mark.parametrize("name", ["sbat", "tdam"])
def test_cross_entropy_sums_over_words_and_averages_over_captions(name, special):
    model, captions = tiny_model(name, special=special), [CAPTIONS[0], CAPTIONS[1][:1]]
    expected = sum(surprise(model, video, words) for video in (0, 1) for words in captions[video]) / 3
    assert CrossEntropy(8)(model, Batch(both_videos(), captions)).value.item() == pytest.approx(expected, abs=1e-4)


def test_the_rate_drops_after_ten_epochs_without_a_better_cider_and_the_best_weights_are_kept():
    scores, seen = iter([1, 5, *[4] * 12]), []

    def validate(model):
        seen.append(model.output.bias.detach().clone())
        return next(scores)

    model = tiny_model("tdam")
    history = fit(model, validate=validate, epochs=99, patience=12, learning_rate=1e-4, schedule="plateau")
    assert [epoch["learning_rate"] for epoch in history] == [1e-4] * 12 + [2e-5] * 2
    assert torch.equal(model.output.bias, seen[1])
    assert not torch.equal(seen[1], seen[-1])


def test_the_last_epoch_can_be_kept_though_an_earlier_one_validated_better():
    model, seen = tiny_model("tdam"), []

    def falling(model):
        seen.append(model.output.bias.detach().clone())
        return -len(seen)

    fit(model, validate=falling, epochs=3, keep_epoch="last")
    assert [torch.equal(model.output.bias, bias) for bias in seen] == [False, False, True]


def test_divergence_is_named():
    with pytest.raises(InputError, match="lower the learning rate"):
        fit(tiny_model("sbat", keys="all"), epochs=20, learning_rate=1e30)


@pytest.mark.parametrize("reward", ["bleu+rouge", "cider"])
@pytest.mark.parametrize("special", [SPECIAL_IDS, ONE_MARK])
def test_step_2s_loss_is_eq_18(reward, special, monkeypatch):
    model, drawn, sample = tiny_model("tdam", special=special, dropout=0.0), [], losses.sample
    monkeypatch.setattr(losses, "sample", lambda *arguments: drawn.extend(sample(*arguments)) or drawn)

    def r(video, words):
        arguments = [str(video)], [" ".join(VOCABULARY.decode(words))]
        return (
            REFERENCES.cider(*arguments)
            if reward == "cider"
            else REFERENCES.bleu4(*arguments) + REFERENCES.rouge_l(*arguments)
        ).item()

    greedy = [found[0].words for found in beam_search(model, model.encode(random_streams(2)), Rules(8))]
    loss = gaps(reward=reward)(model, Batch(both_videos(), CAPTIONS)).value.item()
    xe = sum(surprise(model, v, words) for v in (0, 1) for words in CAPTIONS[v])
    re = sum(
        (r(v, h.words) - r(v, greedy[v])) * surprise_when_sampling(model, v, h.words) for v in (0, 1) for h in drawn[v]
    )
    assert abs(re) > 0.1
    assert loss == pytest.approx((0.3 * xe + 0.7 * re) / 4, abs=1e-3)


def test_the_reward_loss_sees_no_dropout_and_leaves_it_on():
    def loss(dropout):
        model = tiny_model("tdam", dropout=dropout).train()
        value = gaps(cross_entropy_weight=0)(model, Batch(both_videos(), CAPTIONS)).value.item()
        assert model.dropout.training
        return value

    assert loss(0.5) == loss(0.0) != 0


def test_mastered_videos_are_skipped_and_take_no_step():
    model = tiny_model("tdam", dropout=0.0)
    fit(model, epochs=120)
    before = model.output.weight.detach().clone()
    history = fit(model, gaps(), epochs=2, weight_decay=0.1)
    assert [(epoch["skipped"], round(epoch["reward"], 3)) for epoch in history] == [(1, 2)] * 2
    assert torch.equal(model.output.weight, before)
    assert fit(model, gaps(threshold=2.1), epochs=1)[0]["skipped"] == 0


@pytest.mark.parametrize(("name", "precision"), [("sbat", "fp32"), ("tdam", "fp32"), ("sbat", "bf16")])
@pytest.mark.slow
def test_the_reward_alone_raises_the_expected_reward(name, precision):
    model, objective = tiny_model(name), gaps(cross_entropy_weight=0, threshold=3)
    fit(model, epochs=12)  # step 2 follows a step 1

    def expected_reward():
        drawn = losses.sample(model, model.encode(random_streams(2)), Rules(8), torch.rand(2, 300, 9))
        return np.mean([objective.rewards([str(v)] * len(drawn[v]), [h.words for h in drawn[v]]) for v in (0, 1)])

    before = expected_reward()
    settings = TrainSettings(epochs=25, learning_rate=0.004, captions_per_video=32, precision=precision)
    Trainer(model, objective, settings).fit(
        bank(), [video * 16 for video in CAPTIONS], lambda model: {"val_cider": 0}, seed=0
    )
    assert expected_reward() > 1.1 * before
