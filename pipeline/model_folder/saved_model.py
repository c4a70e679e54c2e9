"""A captioner with all that it needs to write sentences, and its folder on disk."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import safetensors.torch
import torch

from reelcap.data.atomic import written_aside
from reelcap.data.checksums import RECORD_ERRORS
from reelcap.data.errors import InputError
from reelcap.extractors.checkpoint import tensors_digest
from reelcap.models.captioner import Captioner
from reelcap.models.configs import Blueprint
from reelcap.models.inputs import NO_CATEGORY
from reelcap.models.registry import CAPTIONERS
from reelcap.models.search import Hypothesis
from reelcap.models.tokenizer import Tokenizer
from reelcap.pipeline.devices.resources import if_out_of_memory
from reelcap.pipeline.model_folder.card import NEIGHBOURS, TAKEN_NAMES, WEIGHTS, ModelCard, require_whole
from reelcap.pipeline.model_folder.consensus import Neighbours
from reelcap.pipeline.model_folder.trained_videos import TrainedVideos
from reelcap.pipeline.model_folder.word_tokenizer import WordTokenizer
from reelcap.pipeline.model_folder.written_tokenizer import TOKENS, WrittenTokenizer
from reelcap.pipeline.settings.plugins import plugin_of
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.errors import as_input_errors
from reelcap.pipeline.weights.pretrained import obtain_pretrained
from reelcap.pipeline.weights.revisions import with_revisions


def tokenizer_class(model: str, as_written: bool) -> type[Tokenizer]:
    """The captioner's own kind of tokenizer if it has one, and else ours that keeps text as written, or the papers'."""
    return CAPTIONERS[model].tokenizer or (WrittenTokenizer if as_written else WordTokenizer)


def files_of(tokenizer: Tokenizer, model: str) -> list[str]:
    """The names of the files that a tokenizer saves.

    They are found by saving it, so that a tokenizer that cannot be kept with the model is refused before training.
    """
    with TemporaryDirectory() as folder:
        tokenizer.save(Path(folder))
        written = sorted(Path(folder).iterdir())
        for path in written:
            if path.is_dir() or path.name.startswith(".") or path.name in TAKEN_NAMES:
                raise InputError(
                    f"The tokenizer of {model} saves {path.name}. It may write only files, with no dot at the start of "
                    f"their names, and none of {', '.join(TAKEN_NAMES)}."
                )
    return [path.name for path in written]


def build_network(card: ModelCard, tokenizer: Tokenizer, pretrained: Path | None) -> Captioner:
    """An untrained network of the card's shape, in which the weights are frozen and left unsaved that its spec says."""
    spec = CAPTIONERS[card.model]
    blueprint = Blueprint(inputs=card.inputs, sizes=card.sizes, special=tokenizer.special, pretrained=pretrained)
    with as_input_errors():
        network = spec.build(card.config, blueprint)
    weights = network.state_dict(keep_vars=True)
    # The layer that joins the streams is Reelcap's own, and is always trained and saved.
    spec_decides = [name for name in weights if not name.startswith("inputs.")]
    network.untrained = frozenset(name for name in spec_decides if not spec.trains(name))
    for name in network.untrained:
        weights[name].requires_grad_(False)
    changing_buffers = {name for name, _ in network.named_buffers() if name not in network.untrained}
    network.unsaved = frozenset(
        name
        for name in spec_decides
        if not (weights[name].requires_grad or name in changing_buffers or spec.saves(name))
    )
    return network


@dataclass(frozen=True)
class SavedModel:
    """A captioner with its card, its tokenizer, and what it keeps of its training data."""

    card: ModelCard
    network: Captioner
    tokenizer: Tokenizer
    neighbours: Neighbours | None = None
    trained_on: TrainedVideos | None = None

    def category(self, label: str | None) -> int:
        """The number by which the network knows a category; `NO_CATEGORY` for none, or one that it never saw."""
        return self.card.categories.index(label) if label in self.card.categories else NO_CATEGORY

    def require_widths(self, widths: list[int]) -> None:
        """Refuse features whose streams are not as wide as those that the model was trained on."""
        for stream, width, trained_on in zip(self.card.streams, widths, self.card.sizes.streams, strict=True):
            if width != trained_on:
                advice = "Import the same kind of features as" if stream.imported else "Use the extractor that"
                raise InputError(
                    f"{stream.name} has {width} numbers a step, and the model was trained on {trained_on}. "
                    f"{advice} it was trained on."
                )

    def save(self, folder: Path) -> None:
        """Write all of the model's files. The card comes last, since it holds the digests of the others."""
        save_weights(self.network, folder / WEIGHTS)
        self.tokenizer.save(folder)
        if self.neighbours:
            self.neighbours.save(folder / NEIGHBOURS)
        if self.trained_on:
            self.trained_on.save(folder)
        replace(self.card, unsaved_digest=_unsaved_digest(self.network)).save(folder)

    @classmethod
    @if_out_of_memory("Loading the model", "change machine.device")
    def load(cls, folder: Path, settings: Settings, cache: Path, device: torch.device) -> "SavedModel":
        """The model in `folder`, ready to caption. Of `settings`, only a place named for pretrained files is used."""
        card = ModelCard.load(folder)
        require_whole(folder)
        as_trained = replace(settings, model=card.model, tables={card.model: asdict(card.config)})
        pretrained = obtain_pretrained(with_revisions(as_trained, card.revisions), cache)
        try:
            with as_input_errors():
                tokenizer = tokenizer_class(card.model, TOKENS in card.tokenizer_files).load(folder, pretrained)
            weights = safetensors.torch.load_file(folder / WEIGHTS)
            neighbours = Neighbours.load(folder / NEIGHBOURS) if (folder / NEIGHBOURS).exists() else None
            trained_on = TrainedVideos.load(folder)
        except (OSError, *RECORD_ERRORS, RuntimeError, safetensors.SafetensorError) as error:
            raise InputError(
                f"{folder}: a file is missing or damaged ({error}). Copy the run's folder again."
            ) from None
        with torch.random.fork_rng(devices=[]):
            network = build_network(card, tokenizer, pretrained)
        _load_weights(network, weights, card, folder)
        if not card.files:
            _require_plausible(folder, card, tokenizer, weights)
        return cls(card, network.to(device).eval(), tokenizer, neighbours, trained_on)


def save_weights(network: Captioner, path: Path) -> None:
    """Write those of the network's weights that its spec saves, as safetensors."""
    weights = {name: value.cpu().contiguous().clone() for name, value in network.saved_weights().items()}
    with written_aside(path) as aside:
        aside.write_bytes(safetensors.torch.save(weights))


def require_finite(beams: list[list[Hypothesis]]) -> list[list[Hypothesis]]:
    """The beams, unless any is empty. Only a model whose numbers have overflowed finds no caption."""
    if not all(beams):
        raise InputError("The model's scores are not finite, since its training diverged. Lower the learning rate.")
    return beams


def _require_plausible(folder: Path, card: ModelCard, tokenizer: Tokenizer, weights: dict[str, torch.Tensor]) -> None:
    """Refuse a model from before format 3, which has no digests, if its files look damaged or do not fit together."""
    if len(tokenizer) != card.sizes.words:
        raise InputError(
            f"{folder / card.tokenizer_files[0]}: has {len(tokenizer):,} words, and the model {card.sizes.words:,}. "
            "It is damaged, or from another run. Copy the run's folder again."
        )
    broken = [name for name, value in weights.items() if not value.isfinite().all()]
    is_built_in_from_scratch = not CAPTIONERS[card.model].pretrained and not plugin_of(card.model)
    if is_built_in_from_scratch:  # training leaves no whole row of its matrices at zero, as a copy that broke off does
        broken += [name for name, value in weights.items() if value.dim() == 2 and not value.any(dim=1).all()]
    if broken:
        raise InputError(
            f"{folder / WEIGHTS}: damaged ({broken[0]} is zeroed or not finite). Copy the run's folder again."
        )


def _load_weights(network: Captioner, weights: dict[str, torch.Tensor], card: ModelCard, folder: Path) -> None:
    """Put saved weights in the network. They are refused if they do not fit, or if the unsaved ones have changed."""
    try:
        network.load_saved(weights)
    except RuntimeError as error:
        advice = "Use the plug-in as it was then" if plugin_of(card.model) else "Copy the run's folder again"
        fault = str(error).splitlines()[-1].strip().rstrip(".")
        raise InputError(f"{folder}: damaged, or trained by other code of {card.model} ({fault}). {advice}.") from None
    if _unsaved_digest(network) != card.unsaved_digest:
        raise InputError(
            f"{folder}: the weights that {card.model} does not save are not those that it was trained with. Name the "
            f"pretrained files that were used, with --set extract.weights.{card.model}=FOLDER, or have its spec "
            "save them."
        )


def _unsaved_digest(network: Captioner) -> str:
    """The digest of the network's weights that are not saved with it; empty if all are."""
    weights = network.state_dict()
    return tensors_digest({name: weights[name] for name in network.unsaved}) if network.unsaved else ""
