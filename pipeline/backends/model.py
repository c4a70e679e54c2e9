"""Which model captions: a run's, a plug-in's back end, or the pretrained one. Only `load` may import torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from data.changes import CHANGED, unchanged
from data.errors import InputError
from extractors.registry import spec
from models.registry import BACKENDS
from pipeline.backends.backend import Backend
from pipeline.downloads import require_for_captioning
from pipeline.model_folder.card import ModelCard
from pipeline.model_folder.settings import model_and_settings
from pipeline.plugins import install
from pipeline.settings.records import Settings
from pipeline.stage_inputs import captioner_files, captioner_identity, saved_model
from pipeline.weights.pretrained import find_pretrained, pretrained_of


@dataclass(frozen=True)
class Model:
    folder: Path | None
    """None for one that was not trained here."""
    settings: Settings = field(repr=False)
    cache: Path
    identity: list[object]
    """All of the model that decides its captions, but for the search's settings."""
    notes: list[str]
    """What anyone who reads the captions should know, such as that an extractor's weights are not real ones."""

    @classmethod
    def of(cls, folder: Path | None, settings: Settings, cache: Path) -> "Model":
        if pretrained_of(settings) and not find_pretrained(settings, cache):
            require_for_captioning(folder, settings, cache)
        notes = ModelCard.load(folder).notes if folder else []
        return cls(folder, settings, cache, _identity(folder, settings, cache), notes)

    def load(self) -> Backend:
        """This may be long after the identity was taken, and on another machine."""
        folder, settings, cache = self.folder, self.settings, self.cache
        with unchanged(captioner_files(folder, settings, cache)):
            if _identity(folder, settings, cache) != self.identity:
                raise InputError(f"{folder or f'The pretrained {settings.model}'}: {CHANGED}.")
            if not (backend := BACKENDS.get(settings.model)):
                return _load_trained(folder, settings, cache)
            return backend.build(settings.model_config) if backend.settings else backend.build()


def choose_model(
    run: str | Path | None, name: str | None, overrides: str | Sequence[str], prompt: str | None, cache: Path
) -> Model:
    return Model.of(*model_and_settings(run, overrides, prompt, name), cache)


def _identity(folder: Path | None, settings: Settings, cache: Path) -> list[object]:
    install(settings.plugins)
    # A saved model's digest covers the versions of its extractors.
    versions = {name: spec(name).version for name in ([] if folder else settings.extractors)}
    return [
        saved_model(folder, cache).digest if folder else (settings.tables.get(settings.model, {}), settings.steps),
        [settings.model] if settings.model in BACKENDS else captioner_identity(settings, cache),
        sorted(plugin.digest for plugin in settings.plugins),
        *([name, version] for name, version in versions.items() if version != 1),
    ]


def _load_trained(folder: Path | None, settings: Settings, cache: Path) -> Backend:
    from pipeline.backends.trained import TrainedBackend
    from pipeline.devices.choice import choose_device
    from pipeline.model_folder.saved_model import SavedModel
    from pipeline.model_folder.untrained import load_untrained

    require_for_captioning(folder, settings, cache)
    device = choose_device(settings.machine.device)
    model = SavedModel.load(folder, settings, cache, device) if folder else load_untrained(settings, cache, device)
    return TrainedBackend(model, settings)
