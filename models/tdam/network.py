"""TDAM's encoder and decoder, and its two baselines. The numbers of equations are its paper's."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from reelcap.models.captioner import Captioner, Explanation, Memory, State, Words, recorded
from reelcap.models.configs import Blueprint
from reelcap.models.dropout import Dropout
from reelcap.models.tdam.config import TdamConfig


class AdditiveAttention(nn.Module):
    """Eq. 1 to 3 over the video, and eq. 5 to 7 over the words. `key` is applied once, by the caller."""

    def __init__(self, item_width: int, query_width: int, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(item_width, width)
        self.query = nn.Linear(query_width, width, bias=False)
        self.score = nn.Linear(width, 1, bias=False)
        self.softmax = nn.Softmax(dim=-1)

    def forward(self, items: Tensor, keys: Tensor, queries: Tensor) -> Tensor:
        """Each query's weighted sum of its group's items.

        Items and keys are (groups, items, width); the queries (groups * k, width) come k to a group.
        """
        queries = self.query(queries).view(len(keys), -1, 1, keys.shape[-1])
        weights = self.softmax(self.score((keys[:, None] + queries).tanh_())[..., 0])  # (groups, k, items)
        return (weights @ items).flatten(0, 1)


class Tdam(Captioner):
    """A decoder state is (h, c) of each LSTM, the last LSTM's last; then, for TDAM itself, the words and their keys."""

    fits_cuda_graphs = True
    takes_bf16_weights = True

    def __init__(self, config: TdamConfig, blueprint: Blueprint) -> None:
        super().__init__(blueprint, config.width)
        self.config = config
        sizes = blueprint.sizes
        width = config.width
        context = 2 * config.width  # the encoder reads in both directions
        word = config.word_width
        self.project = nn.Linear(sum(sizes.streams), width)
        self.normalise = nn.LayerNorm(width, elementwise_affine=False) if config.normalise else nn.Identity()
        self.encoder = nn.LSTM(width, width, batch_first=True, bidirectional=True)
        self.visual_attention = AdditiveAttention(context, width, width)
        self.embedding = nn.Embedding(sizes.words, word)
        lstm_inputs = {
            "attention": [word + context],
            "deep": [word + context, width, width],
            "tdam": [word + context, word + context, width],
        }[config.decoder]
        cells = [nn.LSTMCell(size, width) for size in lstm_inputs]
        self.lstms = nn.ModuleList(cells)
        if config.decoder == "tdam":
            self.text_attention = AdditiveAttention(word, context if config.linked else width, width)
            self.gate = nn.Sequential(nn.Linear(width, 1, bias=False), nn.Sigmoid())
        self.dropout = Dropout(config.dropout)
        self.output = nn.Linear(width, sizes.words)
        for layer in (*(cell.weight_ih for cell in cells), self.output.weight):
            nn.init.normal_(layer, std=layer.shape[1] ** -0.5)

    def start_from_frequencies(self, log_frequencies: Tensor) -> None:
        """Make the words' frequencies the first bias. Otherwise the LSTMs saturate to supply them, and stay so."""
        self.output.bias.copy_(log_frequencies)

    def word_embedding(self) -> nn.Embedding:
        return self.embedding

    def encode(self, streams: Sequence[Tensor], categories: Tensor | None = None) -> Memory:
        projected = self.project(self.inputs(streams)) + self.inputs.category(categories)
        states, _ = self.encoder(self.normalise(projected))
        states = nn.functional.pad(self.dropout(states), (0, 0, 0, 1))  # the blank step, for words that are not visual
        states = states.to(self.visual_attention.key.weight.dtype)  # once, where autocast would do it for each word
        return [states, self.visual_attention.key(states)]

    def start(self, words: Tensor) -> State:
        """The state before the first word, with a row for each element of `words`."""

        def zeros(*shape: int) -> Tensor:
            return self.embedding.weight.new_zeros(words.numel(), *shape)

        state = [zeros(self.config.width) for _ in range(2 * len(self.lstms))]
        if self.config.decoder == "tdam":
            state += [zeros(0, self.config.word_width), zeros(0, self.config.width)]
        return state

    def hidden(self, state: State) -> Tensor:
        """The last LSTM's output."""
        return state[2 * len(self.lstms) - 2]

    def advance(self, state: State, word: Tensor, context: Tensor) -> State:
        """Read one embedded word and the visual context a_t. Every tensor is (captions, ...)."""
        if self.config.decoder != "tdam":
            x = torch.cat([word, context], dim=-1)
            advanced = []
            for i, lstm in enumerate(self.lstms):
                advanced += lstm(self.dropout(x) if i else x, (state[2 * i], state[2 * i + 1]))
                x = advanced[-2]
            return advanced
        h1, c1, h2, c2, h3, c3, words, keys = state
        words = torch.cat([words, word[:, None]], dim=1)
        keys = torch.cat([keys, self.text_attention.key(word)[:, None]], dim=1)
        attended = self.text_attention(words, keys, context if self.config.linked else h3)  # eq. 5
        h1, c1 = self.lstms[0](torch.cat([word, context], dim=-1), (h1, c1))
        h2, c2 = self.lstms[1](torch.cat([attended, context], dim=-1), (h2, c2))
        gate = self.gate(h1)  # eq. 8
        h3, c3 = self.lstms[2](gate * self.dropout(h1) + (1 - gate) * self.dropout(h2), (h3, c3))  # eq. 9
        return [h1, c1, h2, c2, h3, c3, words, keys]

    def forward(self, memory: Memory, words: Words) -> Tensor:
        # Longest first, so that the captions still running are always the first rows and padding costs nothing.
        lengths, order = words.lengths.flatten().sort(descending=True, stable=True)
        running = (lengths[:, None] > torch.arange(int(lengths[0]))).sum(dim=0).tolist()
        rows = words.to_device(order)
        items, keys = (part.index_select(0, rows // words.ids.shape[1]) for part in memory)
        embedded = self.embedding(words.ids.flatten(0, 1).index_select(0, rows)).unbind(dim=1)
        state = self.start(order)
        outputs = []
        for word, count in zip(embedded, running, strict=False):
            if count < len(items):
                items, keys, *state = (part[:count] for part in (items, keys, *state))
            state = self.advance(state, word[:count], self.visual_attention(items, keys, self.hidden(state)))
            outputs.append(self.hidden(state))
        # The outputs lie by position and then by length. Put them back in the order of `words.packed`.
        captions, positions = words.real.flatten(0, 1).nonzero(as_tuple=True)
        starts = torch.tensor([0, *running]).cumsum(dim=0)
        places = starts[positions] + order.argsort()[captions]
        hidden = torch.cat(outputs).index_select(0, words.to_device(places))
        return self.output(self.dropout(hidden))

    def logits_at(self, memory: Memory, ids: Tensor, places: Tensor) -> Tensor:
        state = self.start(ids[..., 0])
        outputs = []
        for word in self.embedding(ids.flatten(0, 1)).unbind(dim=1):
            state = self.advance(state, word, self.visual_attention(*memory, self.hidden(state)))
            outputs.append(self.hidden(state))
        hidden = torch.stack(outputs, dim=1).flatten(0, 1).index_select(0, places)
        return self.output(self.dropout(hidden))

    def next_word(self, memory: Memory, state: State | None, words: Tensor) -> tuple[Tensor, State]:
        state = [part.flatten(0, 1) for part in state] if state else self.start(words)
        context = self.visual_attention(*memory, self.hidden(state))
        state = self.advance(state, self.embedding(words.flatten()), context)
        logits = self.output(self.dropout(self.hidden(state)))
        return logits.unflatten(0, words.shape), [part.unflatten(0, words.shape) for part in state]

    def explain(self, streams: Sequence[Tensor], categories: Tensor | None, words: Words) -> Explanation:
        gate = self.gate if self.config.decoder == "tdam" else nn.Identity()
        with recorded(self.visual_attention.softmax) as weights, recorded(gate) as gates:
            self(self.encode(streams, categories), words)
        return Explanation(torch.cat(weights)[:, 0, :-1], torch.cat(gates)[:, 0] if gates else None)
