"""Weights that a dry run lacks: how large they are, and seeded ones of the same shapes, which take as long to run.

The seeded ones are in a scratch folder, and nothing that is made with them is kept.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from reelcap.extractors.registry import network_file, spec
from reelcap.extractors.spec import HubFiles
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.download import fetch
from reelcap.pipeline.weights.errors import DownloadError, as_input_errors
from reelcap.pipeline.weights.hub import checkpoint_bytes
from reelcap.pipeline.weights.locate import weights_name
from reelcap.pipeline.weights.record import Weights
from reelcap.pipeline.weights.transformers_model import CONFIG


@dataclass
class AbsentWeights:
    scratch: Path
    sizes: dict[str, int | None] = field(default_factory=dict)
    """The bytes to download, by the weights' name."""
    faults: list[str] = field(default_factory=list)
    """Why no stand-in could be made for some."""
    _stand_ins: dict[str, Path] = field(default_factory=dict)

    @property
    def notes(self) -> list[str]:
        """Why there could be no trial, or else for which weights it had stand-ins."""
        if self.faults:
            return list(dict.fromkeys(self.faults))
        if self._stand_ins:
            return [f"The trial ran on seeded weights in place of {', '.join(self._stand_ins)}."]
        return []

    def count(self, weights: Weights) -> None:
        """Add the size of weights that no trial uses, if this machine lacks them."""
        name = weights_name(weights.name)
        if weights.find() or name in self.sizes:
            return
        self.sizes[name] = None
        if isinstance(source := weights.source(), HubFiles):
            with suppress(OSError):  # the size is then not known
                self.sizes[name] = checkpoint_bytes(source, self.scratch / f"counted-{len(self.sizes)}")

    def with_stand_in(self, weights: Weights, settings: Settings) -> Settings:
        """The settings with a seeded stand-in named for these weights, if this machine lacks them."""
        weights.require_libraries()
        if weights.find():
            return settings
        if weights.name in settings.extractors and not spec(weights.name).build and not spec(weights.name).configs:
            return _naming(settings, weights.setting, self._seeded_network(weights.name))
        folder = self._seeded_model(weights_name(weights.name), weights.source())
        return settings if self.faults else _naming(settings, weights.setting, folder)

    def _seeded_network(self, extractor: str) -> Path:
        """A seeded checkpoint of a built-in extractor whose architecture needs no download."""
        import safetensors.torch
        import torch

        from reelcap.pipeline.weights.seeded import seeded

        name = weights_name(extractor)
        if name not in self._stand_ins:
            with as_input_errors(), torch.device("meta"):
                network_file(extractor).source(extractor)  # which refuses a name that nobody publishes
                state = network_file(extractor).architecture(extractor).state_dict()
            path = self.scratch / f"{len(self._stand_ins)}.safetensors"
            safetensors.torch.save_file(seeded({key: tuple(value.shape) for key, value in state.items()}), path)
            self._stand_ins[name] = path
            self.sizes[name] = path.stat().st_size
        return self._stand_ins[name]

    def _seeded_model(self, name: str, source: object) -> Path:
        """The folder of a seeded model of transformers. Only its small files are fetched, which give its shape."""
        folder = self._stand_ins.setdefault(name, self.scratch / f"seeded-{len(self._stand_ins)}")
        self.sizes.setdefault(name, None)
        try:
            if not isinstance(source, HubFiles) or CONFIG not in source.configs:
                raise DownloadError("", "it is not a model of transformers")
            with as_input_errors():
                fetch(replace(source, checkpoints=(CONFIG,)), folder, "")
            if not self.sizes[name]:
                self.sizes[name] = checkpoint_bytes(source, folder)
                _write_seeded_model(folder)
        except (DownloadError, OSError, ValueError) as error:
            cause = error.cause if isinstance(error, DownloadError) else error
            self.faults.append(f"{name} cannot be timed without its weights ({cause}). `reelcap fetch` gets them.")
        return folder


def _naming(settings: Settings, key: str, path: Path) -> Settings:
    """The settings with `path` as the value of `key`, which is a setting that names a copy of some weights."""
    table, _, name = key.partition(".")
    if table == "extract":
        weights = settings.extract.weights | {name.removeprefix("weights."): str(path)}
        return replace(settings, extract=replace(settings.extract, weights=weights))
    if table in settings.tables:
        return replace(settings, tables=settings.tables | {table: settings.tables[table] | {name: str(path)}})
    return replace(settings, **{table: replace(getattr(settings, table), **{name: str(path)})})


def _write_seeded_model(folder: Path) -> None:
    """Write seeded weights for the model of transformers whose configuration is in `folder`."""
    import torch
    import transformers

    from reelcap.extractors.hub.files import loading_quietly

    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    model_class = getattr(transformers, config.architectures[0], None) if config.architectures else None
    model_class = model_class or transformers.MODEL_MAPPING.get(type(config), None)  # X-CLIP misspells its own
    if not model_class:
        raise ValueError(f"transformers has no such architecture as {config.architectures}")
    published = {path: path.read_bytes() for path in folder.glob("*.json")}
    with loading_quietly(transformers), torch.random.fork_rng(devices=[]), torch.no_grad():
        with torch.device("meta"):
            model = model_class(config).to(torch.bfloat16)
        torch.manual_seed(0)
        model.to_empty(device="cpu").tie_weights()
        for weights in model.parameters():
            weights.uniform_(-0.03, 0.03)
            if weights.ndim == 1:  # such as a norm's gains, which are near 1
                weights.add_(1)
        model.save_pretrained(folder)
    for path, content in published.items():  # saving has rewritten them
        path.write_bytes(content)
