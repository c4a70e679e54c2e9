import pytest
import torch

from reelcap.models.captioner import Captioner, Words
from reelcap.models.rules import Rules
from reelcap.models.search import beam_search
from reelcap.models.sentences import first_sentence, main_clause, whole_sentences
from reelcap.models.smolvlm.tokenizer import SmolVlmTokenizer
from reelcap.pipeline.training.batches import teacher_words
from tests.support.smolvlm import MARKS, TOKENS, WIDTH, language_model

CAPTIONS = [["A clock ticks loudly.", "bars", "the bars flicker in silence, Ørsted"], ["A clock."], ["x y", "ticks"]]


def pictures(videos, steps=1):
    return torch.randn(videos, steps, TOKENS * WIDTH, generator=torch.Generator().manual_seed(1))


def alone(model, tokenizer, video, caption):
    """The logits of one sequence through transformers' own forward, with the same adapters."""
    *before, after = tokenizer.conversation("Say.", len(video))
    embed = lambda ids: model.body.embed_tokens(torch.tensor(ids))  # noqa: E731
    parts = [part for ids, one in zip(before, video, strict=True) for part in (embed(ids), one.view(-1, WIDTH))]
    hidden = model.body(inputs_embeds=torch.cat([*parts, embed(after + list(caption))])[None]).last_hidden_state
    return model.head(hidden[0, -len(caption) - 1 :])


@pytest.mark.parametrize("steps", [1, 2])
def test_captions_that_share_a_pass_have_the_loss_and_gradients_of_separate_sequences(smolvlm, steps):
    (model, tokenizer), videos = language_model(smolvlm, steps, prompt="Say."), pictures(3, steps)
    captions = [[tokenizer.encode(text) for text in video] for video in CAPTIONS]
    words, target = teacher_words(captions, 100, model)
    adapters = [weight for weight in model.parameters() if weight.requires_grad]
    apart = [alone(model, tokenizer, video, c) for video, its in zip(videos, captions, strict=True) for c in its]
    expected = torch.nn.functional.cross_entropy(torch.cat(apart), target, reduction="sum")
    gradients = torch.autograd.grad(expected, adapters)
    assert len(adapters) == 2 * 4 * 2 and all(gradient.any() for gradient in gradients)
    for forward in (type(model).forward, Captioner.forward):  # packed, and word by word as in search
        loss = torch.nn.functional.cross_entropy(forward(model, model.encode([videos]), words), target, reduction="sum")
        torch.testing.assert_close(loss, expected)
        torch.testing.assert_close(torch.autograd.grad(loss, adapters), gradients, atol=2e-4, rtol=1e-4)


@torch.no_grad()
def test_a_beam_has_the_probabilities_of_separate_sequences_as_videos_drop_out(smolvlm):
    (model, tokenizer), videos = language_model(smolvlm, prompt="Say."), pictures(6)
    model.head.bias = torch.nn.Parameter(torch.zeros(len(tokenizer)))
    model.head.bias[model.special.end] = 7.5
    beams = beam_search(model, model.encode([videos]), Rules(8), beam=3)
    assert len({max(len(found.words) for found in beam) for beam in beams}) > 1
    for video, beam in zip(videos, beams, strict=True):
        for found in beam:
            scores = alone(model, tokenizer, video, found.words).log_softmax(dim=-1)
            total = sum(scores[at, word] for at, word in enumerate([*found.words, model.special.end]))
            assert found.log_probability == pytest.approx(float(total), abs=1e-3)


@pytest.mark.parametrize(
    "text", ["Jeremy O'Neil bakes at 180°C, then rests.", "一个人 在做饭。", "a\n b\t😀 ", "".join(MARKS)]
)
def test_text_comes_back_as_written_and_never_becomes_a_mark(smolvlm, text):
    tokenizer = SmolVlmTokenizer(smolvlm)
    assert tokenizer.decode(tokenizer.encode(text)) == " ".join(text.split())
    assert min(tokenizer.encode(text)) >= len(MARKS)
    assert tokenizer.conversation(text, 1)[-1].count(tokenizer.special.end) == 1


def test_half_a_character_is_left_out(smolvlm):
    tokenizer = SmolVlmTokenizer(smolvlm)
    assert tokenizer.decode(tokenizer.encode("猫と犬")[:-1]) == "猫と"


@pytest.mark.parametrize(
    ("text", "at_limit", "sentence"),
    [
        ("A man cooks. He is tall.", False, "A man cooks."),
        ("A man cooks", False, "A man cooks."),
        ("Dr. Who meets J. Smith in the U.S. at 3.5 mph! Then", True, "Dr. Who meets J. Smith in the U.S. at 3.5 mph!"),
        ('A sign says "Stop. Go." It is red.', False, 'A sign says "Stop. Go."'),
        ("A man in a hat, holding a cup and a", True, "A man in a hat, holding a cup."),
        ('A sign says "one two', True, 'A sign says "one two".'),
        ("A man sits next to a large window in a", True, "A man sits next to a large window."),
        ('A 27" monitor on a desk. It is black.', False, 'A 27" monitor on a desk.'),
        ("The video shows: 1. A dog runs. 2. A cat", True, "The video shows: 1. A dog runs."),
        ("", False, ""),
        ("A shirt with the letter A.", False, "A shirt with the letter A."),
    ],
)
def test_the_first_sentence_is_whole(text, at_limit, sentence):
    assert first_sentence(text, at_limit) == sentence


@pytest.mark.parametrize(
    "sentence",
    [
        "A man is sitting at a desk| with a laptop in the background.",
        "A man in a hat and a coat is walking a dog|, and the dog is wearing a collar.",
        'A girl with a black and white dress is holding a sign| that says "Hello, and a welcome".',
        "A character is in a dark, abandoned room|, possibly a cellar.",
        "A little boy in red is playing with a dog.",
        "A glass dish filled with a mixture of flour and sugar.",
        "A man and a woman are standing in front of a house.",
        "A man with a dog.",
        "一个人在做饭。",
    ],
)
def test_the_main_clause_is_a_whole_sentence(sentence):
    head, cut, _ = sentence.partition("|")
    assert main_clause(sentence.replace("|", "")) == head + "." * bool(cut)


def test_a_long_answer_loses_only_its_unfinished_sentence():
    assert whole_sentences("A man cooks. He is tall. He") == "A man cooks. He is tall."
    for whole, rest in [
        ("Кошка сидит.", " Она играет на"),
        ("猫坐着。", "它在弹"),
        ("Sie sitzt.", " Über ihr hängt ein"),
    ]:
        assert whole_sentences(whole + rest) == whole
    assert whole_sentences("a man cooks and") == "a man cooks and"


@pytest.mark.gpu
def test_cuda_agrees_with_the_cpu(smolvlm):
    (model, _), videos, words = language_model(smolvlm), pictures(2), torch.randint(6, 99, (2, 3, 5))
    expected = model(model.encode([videos]), Words.unpadded(words))
    found = model.cuda()(model.encode([videos.cuda()]), Words.unpadded(words.cuda()))
    torch.testing.assert_close(found.cpu(), expected, atol=1e-2, rtol=0)
