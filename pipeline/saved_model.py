"""A captioner with all that it needs to write sentences, and its folder on disk."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch

from data.atomic import written_aside
from data.errors import InputError
from data.vocabulary import Vocabulary
from models.captioner import Captioner
from models.inputs import NO_CATEGORY
from models.registry import CAPTIONERS
from pipeline.consensus import Frequencies
from pipeline.model_card import FREQUENCIES, VOCABULARY, WEIGHTS, ModelCard


@dataclass(frozen=True)
class SavedModel:
    card: ModelCard
    network: Captioner
    vocabulary: Vocabulary
    frequencies: Frequencies

    def category(self, label: str | None) -> int:
        return self.card.categories.index(label) if label in self.card.categories else NO_CATEGORY

    def save(self, folder: Path) -> None:
        weights = {name: value.cpu().contiguous().clone() for name, value in self.network.state_dict().items()}
        with written_aside(folder / WEIGHTS) as aside:
            aside.write_bytes(safetensors.torch.save(weights))
        self.vocabulary.save(folder / VOCABULARY)
        self.frequencies.save(folder / FREQUENCIES)
        self.card.save(folder)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "SavedModel":
        card = ModelCard.load(folder)
        with torch.random.fork_rng(devices=[]):
            network = CAPTIONERS[card.model](card.config, card.inputs, card.sizes)
        try:
            network.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
            vocabulary, frequencies = Vocabulary.load(folder / VOCABULARY), Frequencies.load(folder / FREQUENCIES)
        except (OSError, ValueError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
            raise InputError(
                f"{folder}: a file is missing or damaged ({error}). Copy the run's folder again."
            ) from None
        return cls(card, network.to(device).eval(), vocabulary, frequencies)
