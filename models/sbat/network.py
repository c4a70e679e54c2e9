"""SBAT's encoder and decoder. The numbers of equations are its paper's."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from reelcap.models.captioner import Captioner, Explanation, Memory, PerStream, State, Words, recorded
from reelcap.models.configs import Blueprint
from reelcap.models.dropout import Dropout
from reelcap.models.sbat.attention import Attention, KeyChoice
from reelcap.models.sbat.config import SbatConfig


def sinusoids(positions: Tensor, width: int) -> Tensor:
    angles = positions[..., None] / 10000 ** (torch.arange(0, width, 2, device=positions.device) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)


def mean_of(streams: list[Tensor]) -> Tensor:
    return streams[0] if len(streams) == 1 else torch.stack(streams).mean(dim=0)


class AddNorm(nn.LayerNorm):
    """Eq. 5: the residual connection and the normalisation after it."""

    def __init__(self, config: SbatConfig) -> None:
        super().__init__(config.width)
        self.dropout = Dropout(config.dropout)

    def add(self, x: Tensor, update: Tensor) -> Tensor:
        total = x + self.dropout(update)
        with torch.autocast(x.device.type, enabled=False):  # it would give fp32, for each product to cast again
            return self(total.to(self.weight.dtype))


class FeedForward(nn.Module):
    """Eq. 6 and 7."""

    def __init__(self, config: SbatConfig) -> None:
        super().__init__()
        self.widen = nn.Linear(config.width, 4 * config.width)
        self.narrow = nn.Linear(4 * config.width, config.width)
        self.norm = AddNorm(config)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.widen(x.flatten(end_dim=-2)).relu_()  # a matrix, since a view changed in place costs copies
        return self.norm.add(x, self.narrow(hidden).view_as(x))


class EncoderLayer(nn.Module):
    """Attention to `source`, then feed-forward: self-attention (eq. 1) or cross-modal attention (eq. 28)."""

    def __init__(self, config: SbatConfig, choice: KeyChoice | None) -> None:
        super().__init__()
        self.attention = Attention(config.width, config.heads, choice)
        self.norm = AddNorm(config)
        self.feed_forward = FeedForward(config)

    def forward(self, x: Tensor, source: Tensor) -> Tensor:
        return self.feed_forward(self.norm.add(x, self.attention(x, source)))


class EncoderBlock(nn.Module):
    def __init__(self, config: SbatConfig, streams: int, choice: KeyChoice | None) -> None:
        super().__init__()
        exchanging = streams if config.cross_modal and streams > 1 else 0
        self.within = PerStream(EncoderLayer(config, choice) for _ in range(streams))
        self.across = PerStream(EncoderLayer(config, choice) for _ in range(exchanging))

    def forward(self, streams: list[Tensor]) -> list[Tensor]:
        streams = [layer(x, x) for layer, x in zip(self.within, streams, strict=True)]
        if not self.across:
            return streams
        others = [mean_of(streams[:i] + streams[i + 1 :]) for i in range(len(streams))]
        return [layer(x, other) for layer, x, other in zip(self.across, streams, others, strict=True)]


class Packing:
    """Words travel as (words, width), so that padding costs nothing; only attention lays them out by caption."""

    def __init__(self, words: Words, padded: bool) -> None:
        self.shape = words.ids.shape  # (videos, captions, length)
        self.count = words.ids.numel()
        self.places = None
        if padded:
            padding = ~words.real.flatten()
            self.count -= int(padding.sum())
            # A little padding follows the words, since a CPU compiles and keeps its bf16 kernels for each new size.
            self.places = words.to_device(padding.argsort(stable=True)[: self.count + -self.count % 64])

    def pack(self, x: Tensor) -> Tensor:
        x = x.flatten(end_dim=-2)
        return x if self.places is None else x.index_select(0, self.places)

    def unpack(self, x: Tensor) -> Tensor:
        if self.places is not None:
            x = x.new_zeros(self.shape.numel(), x.shape[-1]).index_copy_(0, self.places, x)
        return x.view(*self.shape, -1)


class DecoderBlock(nn.Module):
    def __init__(self, config: SbatConfig, streams: int, choice: KeyChoice | None) -> None:
        super().__init__()
        self.words = Attention(config.width, config.heads)
        self.words_norm = AddNorm(config)
        self.video = [Attention(config.width, config.heads, choice) for _ in range(streams)]
        self.streams = PerStream(self.video)
        self.hierarchy = Attention(config.width, config.heads)
        self.video_norm = AddNorm(config)
        self.feed_forward = FeedForward(config)

    def remember(self, streams: list[Tensor]) -> Memory:
        """The keys and values of every stream."""
        pairs = (a.keys_and_values(a.key_value(x)) for a, x in zip(self.video, streams, strict=True))
        return [part for pair in pairs for part in pair]

    def forward(self, x: Tensor, packing: Packing, memory: Memory, past: State) -> tuple[Tensor, State]:
        keys, values = self.words.keys_and_values(packing.unpack(self.words.key_value(x)))
        if past:
            keys = torch.cat([past[0], keys], dim=-2)
            values = torch.cat([past[1], values], dim=-2)
        earlier = self.words.attend(packing.unpack(self.words.query(x)), keys, values, causal=not past)
        x = self.words_norm.add(x, self.words.out(packing.pack(earlier)))  # eq. 8

        contexts = []
        for attention, video_keys, video_values in zip(self.video, memory[::2], memory[1::2], strict=True):
            queries = packing.unpack(attention.query(x)).flatten(1, 2)  # (videos, all their words, width)
            contexts.append(attention.out(packing.pack(attention.attend(queries, video_keys, video_values))))  # eq. 9
        x = self.video_norm.add(x, self.weigh(x, torch.stack(contexts, dim=1)))  # eq. 11 and 12
        return self.feed_forward(x), [keys, values]

    def weigh(self, x: Tensor, contexts: Tensor) -> Tensor:
        """Each word's attention to its own few contexts. Plain products beat thousands of tiny matrix ones."""
        attention = self.hierarchy
        queries = attention.query(x).view(len(x), 1, attention.heads, -1)
        keys, values = attention.key_value(contexts).unflatten(-1, (2, attention.heads, -1)).unbind(dim=2)
        logits = (queries * keys).sum(dim=-1, keepdim=True) * keys.shape[-1] ** -0.5  # (words, streams, heads, 1)
        return attention.out((logits.softmax(dim=1) * values).sum(dim=1).flatten(1))


class Sbat(Captioner):
    fits_cuda_graphs = True
    takes_bf16_weights = True

    def __init__(self, config: SbatConfig, blueprint: Blueprint) -> None:
        super().__init__(blueprint, config.width)
        sizes = blueprint.sizes
        steps = sizes.steps
        streams = len(sizes.streams)
        self.width = config.width
        encoding = decoding = None
        if config.keys != "all":
            radius = config.radius(steps) if config.local else None
            encoding = KeyChoice(config.keys, config.kept_keys(steps), config.alpha, radius)
            decoding = KeyChoice(config.keys, config.kept_keys(steps, decoder=True), alpha=0, radius=None)
        self.project_streams = PerStream(nn.Linear(width, config.width) for width in sizes.streams)
        self.embedding = nn.Embedding(sizes.words, config.word_width)
        self.project_words = nn.Linear(config.word_width, config.width)
        self.dropout = Dropout(config.dropout)
        self.encoder = nn.ModuleList(EncoderBlock(config, streams, encoding) for _ in range(config.encoder_blocks))
        self.blocks = [DecoderBlock(config, streams, decoding) for _ in range(config.decoder_blocks)]
        self.decoder = nn.ModuleList(self.blocks)
        self.output = nn.Linear(config.width, sizes.words)

    def start_from_frequencies(self, log_frequencies: Tensor) -> None:
        self.output.bias.copy_(log_frequencies)

    def word_embedding(self) -> nn.Embedding:
        return self.embedding

    def encode_streams(self, streams: Sequence[Tensor], categories: Tensor | None) -> list[Tensor]:
        features = self.inputs(streams)
        steps = torch.arange(features.shape[1], device=features.device)
        added = sinusoids(steps, self.width) + self.inputs.category(categories)
        parts = zip(self.project_streams, features.split(list(self.inputs.widths), dim=-1), strict=True)
        states = [self.dropout(project(part) + added) for project, part in parts]
        for block in self.encoder:
            states = block(states)
        return states

    def encode(self, streams: Sequence[Tensor], categories: Tensor | None = None) -> Memory:
        states = self.encode_streams(streams, categories)
        return [part for block in self.blocks for part in block.remember(states)]

    def decode(self, memory: Memory, past: State, words: Tensor, packing: Packing) -> tuple[Tensor, State]:
        """The decoder's packed output for `words`, and each block's keys and values for all the words so far."""
        positions = torch.arange(words.shape[-1], device=words.device) + (past[0].shape[-2] if past else 0)
        x = self.project_words(self.embedding(packing.pack(words[..., None])[:, 0]))
        x = self.dropout(x + packing.pack(sinusoids(positions, self.width).expand(*words.shape, -1)))
        state = []
        per_block = len(memory) // len(self.blocks)
        for i, block in enumerate(self.blocks):
            x, seen = block(x, packing, memory[i * per_block : (i + 1) * per_block], past[2 * i : 2 * i + 2])
            state += seen
        return x, state

    def forward(self, memory: Memory, words: Words) -> Tensor:
        packing = Packing(words, padded=True)
        return self.output(self.decode(memory, [], words.ids, packing)[0])[: packing.count]  # eq. 13

    def logits_at(self, memory: Memory, ids: Tensor, places: Tensor) -> Tensor:
        hidden, _ = self.decode(memory, [], ids, Packing(Words.unpadded(ids), padded=False))
        return self.output(hidden.index_select(0, places))

    def next_word(self, memory: Memory, state: State | None, words: Tensor) -> tuple[Tensor, State]:
        last = Words.unpadded(words[..., None])
        x, state = self.decode(memory, state or [], last.ids, Packing(last, padded=False))
        return self.output(x).view(*words.shape, -1), state

    @torch.no_grad()
    def explain(self, streams: Sequence[Tensor], categories: Tensor | None, words: Words) -> Explanation:
        encoding = self.encoder[-1].get_submodule("within.0.attention.softmax")
        with recorded(encoding) as to_steps, recorded(self.blocks[-1].video[0].softmax) as to_video:
            self(self.encode(streams, categories), words)
        return Explanation(to_video[0][0].mean(dim=0), self_attention=to_steps[0][0].mean(dim=0))
