"""Which model captions: a run's, a plug-in's, a vision-language model or a server's. Only `load` may import torch."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from reelcap.data.changes import CHANGED, unchanged
from reelcap.data.digests import file_digests
from reelcap.data.errors import InputError
from reelcap.models.registry import BACKENDS, BUILT_IN
from reelcap.pipeline.captioning.backends.backend import Backend
from reelcap.pipeline.captioning.backends.settings import Choice, model_and_settings
from reelcap.pipeline.model_folder.card import ModelCard
from reelcap.pipeline.model_folder.downloads import require_for_captioning
from reelcap.pipeline.model_folder.stage_inputs import captioner_files, captioner_identity, saved_model
from reelcap.pipeline.settings.keys import keyed
from reelcap.pipeline.settings.plugins import install
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.settings.untrained import SERVER, VLM
from reelcap.pipeline.weights.pretrained import find_pretrained, pretrained_of
from reelcap.pipeline.weights.transformers_model import CONFIG, model_files, read_config, seeded_note
from reelcap.pipeline.weights.vlm import obtain_vlm

UNTRAINED_VERSION = 1
"""Raised whenever a model that needs no run would be shown other frames, or give other captions."""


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

    @property
    def credit(self) -> dict[str, str]:
        """Which `model` wrote the captions, and to which `prompt` if it takes one."""
        return credit_of(self.settings) if not self.folder else {"model": _run_name(self.folder, self.settings)}

    @cached_property
    def hears(self) -> bool:
        """Whether it is to be given the words spoken in a clip."""
        settings, wanted = self.settings, self.settings.speech.in_prompt
        if self.folder or wanted != "auto":
            return not self.folder and bool(wanted)
        name = self.credit["model"]
        if settings.model == VLM:
            name = read_config(name, _vlm_folder(settings, self.cache) / CONFIG).get("model_type", "")
        # The family that Reelcap can fine-tune is too small for it.
        return not any(spec.name in name.lower() for spec in BUILT_IN if spec.pretrained)

    def load(self) -> Backend:
        """This may be long after the identity was taken, and on another machine."""
        folder, settings, cache = self.folder, self.settings, self.cache
        with unchanged(_files(folder, settings, cache)):
            if _identity(folder, settings, cache) != self.identity:
                raise InputError(f"{folder or self.credit['model']}: {CHANGED}.")
            return _load_trained(folder, settings, cache) if folder else _load_untrained(settings, cache)


def choose_model(choice: Choice, cache: Path) -> Model:
    """Whatever it needs and this machine lacks is fetched."""
    return model_of(*model_and_settings(choice), cache)


def model_of(folder: Path | None, settings: Settings, cache: Path) -> Model:
    notes = ModelCard.load(folder).notes if folder else []
    if folder and pretrained_of(settings) and not find_pretrained(settings, cache):
        require_for_captioning(folder, settings, cache)
    elif settings.model == VLM:
        notes = seeded_note(settings.table(VLM).checkpoint, _vlm_folder(settings, cache))
    elif settings.model == SERVER and not settings.table(SERVER).name:
        from reelcap.pipeline.captioning.backends.server import only_model

        table = settings.tables[SERVER] | {"name": only_model(settings.table(SERVER))}
        settings = replace(settings, tables={SERVER: table})
    return Model(folder, settings, cache, _identity(folder, settings, cache), notes)


def credit_of(settings: Settings) -> dict[str, str]:
    """For a model that needs no run."""
    table = settings.tables.get(settings.model, {})
    name = table[{VLM: "checkpoint", SERVER: "name"}[settings.model]] if settings.model in (VLM, SERVER) else None
    return {"model": name or settings.model} | ({"prompt": table["prompt"]} if table.get("prompt") else {})


def _run_name(folder: Path, settings: Settings) -> str:
    return f"{settings.model} of {(folder.parent if folder.name == 'model' else folder).name}"


def _vlm_folder(settings: Settings, cache: Path) -> Path:
    return obtain_vlm(settings.table(VLM).checkpoint, cache)


def _files(folder: Path | None, settings: Settings, cache: Path) -> list[Path]:
    return (
        model_files(_vlm_folder(settings, cache)) if settings.model == VLM else captioner_files(folder, settings, cache)
    )


def _identity(folder: Path | None, settings: Settings, cache: Path) -> list[object]:
    install(settings.plugins)
    plugins = sorted(plugin.digest for plugin in settings.plugins)
    table = keyed(settings.tables.get(settings.model, {}), settings.model)
    if folder:
        return [saved_model(folder, cache).digest, captioner_identity(settings, cache), plugins]
    if settings.model in BACKENDS:
        return [(table, settings.steps), [settings.model], plugins]
    weights = list(file_digests(_files(None, settings, cache), cache).values())
    asked = {key: value for key, value in table.items() if key not in ("checkpoint", "requests", "timeout_seconds")}
    return [UNTRAINED_VERSION, asked, settings.steps, weights, settings.extract.precision]


def _load_untrained(settings: Settings, cache: Path) -> Backend:
    if settings.model == VLM:
        from reelcap.pipeline.captioning.backends.vlm import VlmBackend

        return VlmBackend(_vlm_folder(settings, cache), settings)
    if settings.model == SERVER:
        from reelcap.pipeline.captioning.backends.server import ServerBackend

        return ServerBackend(settings.table(SERVER), settings.steps)
    spec = BACKENDS[settings.model]
    return spec.build(settings.model_config) if spec.settings else spec.build()


def _load_trained(folder: Path, settings: Settings, cache: Path) -> Backend:
    from reelcap.pipeline.captioning.backends.trained import TrainedBackend
    from reelcap.pipeline.devices.choice import choose_device
    from reelcap.pipeline.model_folder.saved_model import SavedModel

    require_for_captioning(folder, settings, cache)
    return TrainedBackend(SavedModel.load(folder, settings, cache, choose_device(settings.machine.device)), settings)
