"""A plug-in that uses all that a spec can say: pretrained files, frozen and unsaved weights, and its own tokenizer."""

import json
from dataclasses import dataclass

import torch
from safetensors.torch import load_file
from torch import nn

import reelcap


class Letters(reelcap.Tokenizer):
    """Characters as they are written, with one mark for start, end and padding."""

    special = reelcap.SpecialIds(start=0, end=0, pad=0)

    def __init__(self, letters):
        self.letters = letters

    @classmethod
    def learn(cls, captions, min_count, earlier, pretrained):
        return cls(list(dict.fromkeys([*(earlier.letters if earlier else [""]), *"".join(captions)])))

    @classmethod
    def load(cls, folder, pretrained):
        return cls(json.loads((folder / "letters.json").read_bytes()))

    def save(self, folder):
        (folder / "letters.json").write_text(json.dumps(self.letters))

    def __len__(self):
        return len(self.letters)

    def encode(self, text):
        return [self.letters.index(letter) for letter in text]

    def decode(self, ids):
        return "".join(self.letters[one] for one in ids)


@dataclass(frozen=True)
class Settings:
    base: "str" = "test/base"
    shift: float = -1.0


class Speller(reelcap.Captioner):
    def __init__(self, settings, blueprint):
        super().__init__(blueprint, 32)
        self.base = nn.Embedding.from_pretrained(load_file(blueprint.pretrained / "base.safetensors")["table"], False)
        self.fixed = nn.Linear(sum(blueprint.sizes.streams), 32)
        self.norm = nn.BatchNorm1d(1)
        self.gru = nn.GRUCell(64, 48)
        self.output = nn.Linear(48, blueprint.sizes.words)

    def encode(self, streams, categories=None):
        return [self.norm(self.fixed(self.inputs(streams).mean(dim=1, keepdim=True)))]

    def next_word(self, memory, state, words):
        read = torch.cat([self.base(words), memory[0].expand(*words.shape, -1)], dim=-1)
        hidden = self.gru(read.flatten(0, 1), state and state[0].flatten(0, 1)).view(*words.shape, -1)
        return self.output(hidden), [hidden]


SPELLER = reelcap.CaptionerSpec(
    name="speller",
    settings=Settings,
    build=Speller,
    tokenizer=Letters,
    pretrained=lambda settings: reelcap.Pretrained(settings.base, ("base.safetensors",)),
    trains=lambda name: not name.startswith(("base.", "fixed.", "norm.")),
    saves=lambda name: not name.startswith(("base.", "norm.")),
)
