"""Which model captions: a run's, or a back end's that needs no run. Only `load` may import torch."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

from reelcap.data.changes import CHANGED, unchanged
from reelcap.data.digests import file_digests
from reelcap.data.errors import InputError
from reelcap.pipeline.captioning.backends.backend import Backend
from reelcap.pipeline.captioning.backends.settings import Choice, model_and_settings
from reelcap.pipeline.model_folder.card import ModelCard
from reelcap.pipeline.model_folder.identity import captioner_files, captioner_identity, model_as_output
from reelcap.pipeline.needs import obtain_for_trained_model
from reelcap.pipeline.settings.backends import BACKENDS, SERVER
from reelcap.pipeline.settings.keys import keyed
from reelcap.pipeline.settings.plugins import install
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.pretrained import lacks_pretrained, obtain_pretrained, pretrained_weights
from reelcap.pipeline.weights.transformers_model import CONFIG, read_config, seeded_model_note

UNTRAINED_VERSION = 1
"""Raised whenever a built-in back end would be shown other frames, or give other captions."""
FAMILY_WITHOUT_SPEECH = "smolvlm"
"""SmolVLM describes what it is told as if it saw it, so it gets no speech unless the user says so."""
_KEYED_MAX_TOKENS = 512
"""What keys hold in place of `server.max_tokens`. That changes no caption, since a reply that it cuts off is none."""
_ROUND_MAX_TOKENS = (*range(1, 1000), *range(1000, 100_001, 100), *range(1024, 100_001, 256))


@dataclass(frozen=True)
class Model:
    """A model that can caption, before it is loaded."""

    folder: Path | None
    """A trained model's folder; None for a back end that needs no run."""
    settings: Settings = field(repr=False)
    cache: Path
    identity: list[object]
    """All of the model that decides its captions, but for the search's settings."""
    notes: list[str]
    """What anyone who reads the captions should know, such as that an extractor's weights are not real ones."""

    @property
    def credit(self) -> dict[str, str]:
        """Which `model` wrote the captions, and to which `prompt` if it takes one."""
        if not self.folder:
            return credit_of(self.settings)
        run = self.folder.parent if self.folder.name == "model" else self.folder
        return {"model": f"{self.settings.model} of {run.name}"}

    @property
    def prompt(self) -> str:
        """What it is asked about each clip; empty for a trained model, and for one that takes no prompt."""
        return "" if self.folder else self.settings.tables.get(self.settings.model, {}).get("prompt", "")

    @property
    def is_remote(self) -> bool:
        """Whether it runs outside Reelcap, as a server's model does."""
        return not self.folder and BACKENDS[self.settings.model].remote

    def earlier_identities(self) -> list[list[object]]:
        """The identities that it may have had in release 5643dad, which keyed `max_tokens`; the likeliest first."""
        if self.folder or self.settings.model != SERVER.name:
            return []
        version, table, *rest = self.identity
        assert isinstance(table, dict)
        limits = dict.fromkeys([self.settings.model_config.max_tokens, *_ROUND_MAX_TOKENS])
        return [[version, table | {"max_tokens": limit}, *rest] for limit in limits]

    @cached_property
    def takes_speech(self) -> bool:
        """Whether it is to be given the words spoken in a clip. A trained model cannot be."""
        if self.folder:
            return False
        if self.settings.speech.in_prompt != "auto":
            return bool(self.settings.speech.in_prompt)
        return FAMILY_WITHOUT_SPEECH not in _family(self.settings, self.cache).lower()

    def load(self) -> Backend:
        """Its back end, unless its files have changed since it was chosen, perhaps long ago and on another machine."""
        with unchanged(captioner_files(self.folder, self.settings, self.cache)):
            if _identity(self.folder, self.settings, self.cache) != self.identity:
                raise InputError(f"{self.folder or self.credit['model']}: {CHANGED}.")
            if self.folder:
                return _load_trained(self.folder, self.settings, self.cache)
            return _load_untrained(self.settings, self.cache)


def choose_model(choice: Choice, cache: Path) -> Model:
    """The model that the user's options name. Its pretrained files are downloaded if this machine lacks them."""
    return model_of(*model_and_settings(choice), cache)


def model_of(folder: Path | None, settings: Settings, cache: Path, asks_server: bool = True) -> Model:
    """The trained model in `folder`, or else the back end `settings.model`. Its pretrained files are downloaded.

    Without `asks_server`, a server's model that the user did not name stays without a name.
    """
    notes = []
    if folder:
        notes = ModelCard.load(folder).notes
        # Its identity needs only the pretrained files. Its extractors can wait until a video is not remembered.
        if lacks_pretrained(settings, cache):
            obtain_for_trained_model(folder, settings, cache)
    else:
        complete = BACKENDS[settings.model].complete
        if complete and asks_server:
            settings = replace(settings, tables={settings.model: asdict(complete(settings.model_config))})
        if weights := pretrained_weights(settings, cache):
            notes = seeded_model_note(weights.name, weights.obtain())
    return Model(folder, settings, cache, _identity(folder, settings, cache), notes)


def credit_of(settings: Settings) -> dict[str, str]:
    """The name of the `model` of a back end that needs no run, and its `prompt` if it has one."""
    table = settings.tables.get(settings.model, {})
    credit = {"model": table.get(BACKENDS[settings.model].model_field) or settings.model}
    if table.get("prompt"):
        credit["prompt"] = table["prompt"]
    return credit


def _family(settings: Settings, cache: Path) -> str:
    """A text that names the family of a back end's model: the type in its config.json, or else the model's name."""
    name = credit_of(settings)["model"]
    folder = obtain_pretrained(settings, cache)
    if folder and (folder / CONFIG).is_file():
        return read_config(name, folder / CONFIG).get("model_type", "")
    return name


def _identity(folder: Path | None, settings: Settings, cache: Path) -> list[object]:
    """What the key of remembered captions covers of a model. The order of its parts is that of earlier releases."""
    install(settings.plugins)
    plugins = sorted(plugin.digest for plugin in settings.plugins)
    if folder:
        return [model_as_output(folder, cache).digest, captioner_identity(settings, cache), plugins]
    spec = BACKENDS[settings.model]
    table = keyed(settings.tables.get(spec.name, {}), spec.name)
    table = {key: value for key, value in table.items() if key not in spec.unkeyed_fields}
    if spec is SERVER:
        table["max_tokens"] = _KEYED_MAX_TOKENS
    weights = list(file_digests(captioner_files(None, settings, cache), cache).values())
    if spec.takes_all_settings:
        return [UNTRAINED_VERSION, table, settings.steps, weights, settings.extract.precision, *plugins]
    return [(table, settings.steps), [spec.name], plugins, *weights]


def _load_untrained(settings: Settings, cache: Path) -> Backend:
    """Build the back end `settings.model`, from whichever of settings and a folder of weights its spec declares."""
    spec = BACKENDS[settings.model]
    arguments: list[object] = []
    if spec.takes_all_settings:
        arguments.append(settings)
    elif spec.settings:
        arguments.append(settings.model_config)
    if folder := obtain_pretrained(settings, cache):
        arguments.append(folder)
    return spec.build(*arguments)


def _load_trained(folder: Path, settings: Settings, cache: Path) -> Backend:
    """The back end of the trained model in `folder`. The weights of its extractors are downloaded first."""
    from reelcap.pipeline.captioning.backends.trained import TrainedBackend
    from reelcap.pipeline.devices.choice import choose_device
    from reelcap.pipeline.model_folder.saved_model import SavedModel

    obtain_for_trained_model(folder, settings, cache)
    device = choose_device(settings.machine.device)
    return TrainedBackend(SavedModel.load(folder, settings, cache, device), settings)
