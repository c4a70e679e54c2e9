"""Training and search as a research script does them, on the same weights as ours."""

import torch
from torch.nn.functional import cross_entropy

from reelcap.models.captioner import Words
from reelcap.models.sbat.network import Packing
from tests.support.models import END, PAD, START, UNKNOWN


def padded_logits(model, memory, words):
    """One caption a video, (videos, length), with every position computed, padding too."""
    if hasattr(model, "decode"):
        hidden, _ = model.decode(memory, [], words[:, None], Packing(Words.unpadded(words[:, None]), padded=False))
        return model.output(hidden).view(*words.shape, -1)
    state = model.start(words[:, 0])
    outputs = []
    for word in model.embedding(words).unbind(dim=1):
        state = model.advance(state, word, model.visual_attention(*memory, model.hidden(state)))
        outputs.append(model.hidden(state))
    return model.output(model.dropout(torch.stack(outputs, dim=1)))


def train_step(model, optimiser, streams, captions, length=None):
    """Independent pairs, padded to `length` or to the longest."""
    length = length or max(map(len, captions)) + 1
    rows = [[START, *caption, END, *[PAD] * length][: length + 1] for caption in captions]
    words = torch.tensor(rows, device=streams[0].device)
    logits = padded_logits(model, model.encode(streams), words[:, :-1])
    loss = cross_entropy(logits.flatten(0, 1), words[:, 1:].flatten(), ignore_index=PAD, reduction="sum") / len(rows)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    return loss.item()


@torch.no_grad()
def beam_search(model, streams, beam, max_words):
    """SBAT on one video: encoded once, then the decoder runs on the beams' whole prefixes for every word."""
    encoded = model.encode_streams(streams, None)
    hypotheses = [((), 0.0)]
    while alive := [(words, total) for words, total in hypotheses if END not in words]:
        prefixes = torch.tensor([[[START, *words] for words, _ in alive]], device=streams[0].device)
        memory = [part for block in model.blocks for part in block.remember(encoded)]
        hidden, _ = model.decode(memory, [], prefixes, Packing(Words.unpadded(prefixes), padded=False))
        scores = model.output(hidden.view(len(alive), prefixes.shape[-1], -1)[:, -1]).log_softmax(dim=-1)
        length = prefixes.shape[-1] - 1
        scores[:, [PAD, START, UNKNOWN]] = -torch.inf
        if length == 0:
            scores[:, END] = -torch.inf
        if length == max_words:
            scores[:, END + 1 :] = -torch.inf
        best, chosen = (part.tolist() for part in scores.topk(beam))
        grown = [
            ((*words, word), total + score)
            for (words, total), its_scores, its_words in zip(alive, best, chosen, strict=True)
            for score, word in zip(its_scores, its_words, strict=True)
            if score > -torch.inf
        ]
        hypotheses = sorted([h for h in hypotheses if END in h[0]] + grown, key=lambda h: -h[1])[:beam]
    return hypotheses[0][0][:-1]
