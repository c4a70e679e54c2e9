"""What holds for every captioner that starts from nothing."""

from dataclasses import replace

import pytest
import torch

from reelcap.models.captioner import Captioner, Words
from reelcap.models.inputs import NO_CATEGORY
from tests.support.models import CONFIGS, PAD, SIZES, START, logits_of, random_streams, tiny_model

pytestmark = pytest.mark.parametrize("name", CONFIGS)


def test_captions_that_share_an_encoding_equal_captions_alone(name):
    model, streams = tiny_model(name), random_streams(2)
    captions = [[[4], [5, 6, 7], [8, 9]], [[10, 11, 12], [13, 4]]]
    words = torch.full((2, 3, 4), PAD)
    for video, its_captions in enumerate(captions):
        for row, caption in enumerate(its_captions):
            words[video, row, : len(caption) + 1] = torch.tensor([START, *caption])
    alone = [logits_of(model, [s[v : v + 1] for s in streams], c) for v, each in enumerate(captions) for c in each]
    words = Words(words, torch.tensor([[2, 4, 3], [4, 3, 0]]))
    torch.testing.assert_close(model(model.encode(streams), words), torch.cat(alone), atol=1e-5, rtol=0)
    word_by_word = Captioner.forward(model, model.encode(streams), words)  # what a model without its own gets
    torch.testing.assert_close(word_by_word, torch.cat(alone), atol=1e-5, rtol=0)


@pytest.mark.parametrize("widths", [(6,), (6, 5, 4)])
def test_every_stream_and_weight_takes_part(name, widths):
    sizes = replace(SIZES, streams=widths)
    model, streams = tiny_model(name, sizes), [s.requires_grad_() for s in random_streams(1, sizes)]
    logits_of(model, streams, [4, 5, 6]).square().sum().backward()
    assert all(stream.grad.abs().sum() > 0 for stream in streams)
    assert [key for key, weight in model.named_parameters() if weight.grad is None] == []


def test_a_category_matters_and_may_be_absent(name):
    model, streams = tiny_model(name, replace(SIZES, categories=3)), random_streams(1)
    first, second, absent = (logits_of(model, streams, [4], torch.tensor([c])) for c in (0, 1, NO_CATEGORY))
    assert not torch.allclose(first, second)
    assert not torch.allclose(first, absent)
    torch.testing.assert_close(logits_of(model, streams, [4]), absent)


def test_a_model_trained_on_silence_ignores_sound(name):
    model, (image, sound) = tiny_model(name), random_streams(1)
    model.inputs.standardise(torch.zeros(11), torch.tensor([1.0] * 6 + [0.0] * 5))
    torch.testing.assert_close(logits_of(model, [image, sound], [4]), logits_of(model, [image, 0 * sound], [4]))


@pytest.mark.gpu
def test_cuda_agrees_with_the_cpu(name):
    model, streams, words = tiny_model(name), random_streams(2), torch.randint(4, 14, (2, 3, 5))
    expected = model(model.encode(streams), Words.unpadded(words))
    found = model.cuda()(model.encode([stream.cuda() for stream in streams]), Words.unpadded(words.cuda()))
    torch.testing.assert_close(found.cpu(), expected, atol=1e-2, rtol=0)
