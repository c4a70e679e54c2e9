"""A captioner with all that it needs to write sentences, and its folder on disk."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch

from data.atomic import written_aside
from data.errors import InputError
from data.text.vocabulary import Vocabulary
from models.captioner import Captioner
from models.inputs import NO_CATEGORY
from models.registry import CAPTIONERS
from pipeline.captioning.card import NEIGHBOURS, VOCABULARY, WEIGHTS, ModelCard
from pipeline.captioning.consensus import Neighbours


@dataclass(frozen=True)
class SavedModel:
    card: ModelCard
    network: Captioner
    vocabulary: Vocabulary
    neighbours: Neighbours | None = None

    def category(self, label: str | None) -> int:
        return self.card.categories.index(label) if label in self.card.categories else NO_CATEGORY

    def save(self, folder: Path) -> None:
        weights = {name: value.cpu().contiguous().clone() for name, value in self.network.state_dict().items()}
        with written_aside(folder / WEIGHTS) as aside:
            aside.write_bytes(safetensors.torch.save(weights))
        self.vocabulary.save(folder / VOCABULARY)
        if self.neighbours:
            self.neighbours.save(folder / NEIGHBOURS)
        self.card.save(folder)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "SavedModel":
        card = ModelCard.load(folder)
        with torch.random.fork_rng(devices=[]):
            network = CAPTIONERS[card.model](card.config, card.inputs, card.sizes)
        try:
            network.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
            vocabulary = Vocabulary.load(folder / VOCABULARY)
            neighbours = Neighbours.load(folder / NEIGHBOURS) if (folder / NEIGHBOURS).exists() else None
        except (OSError, ValueError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
            raise InputError(
                f"{folder}: a file is missing or damaged ({error}). Copy the run's folder again."
            ) from None
        return cls(card, network.to(device).eval(), vocabulary, neighbours)
