"""Weights that a dry run lacks: how large they are, and seeded ones of the same shapes, which take as long to run.

The seeded ones are in a scratch folder, and nothing that is made with them is kept.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

from reelcap.extractors.registry import network_file, spec
from reelcap.extractors.spec import HubFiles
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.download import DownloadError, fetch
from reelcap.pipeline.weights.hub import checkpoint_bytes
from reelcap.pipeline.weights.locate import as_input_errors, weights_name, weights_source
from reelcap.pipeline.weights.pretrained import find_pretrained, pretrained_of, pretrained_source, require_libraries
from reelcap.pipeline.weights.transformers_model import CONFIG, model_source


@dataclass
class AbsentWeights:
    scratch: Path
    sizes: dict[str, int | None] = field(default_factory=dict)
    """The bytes to download, by the weights' name."""
    faults: list[str] = field(default_factory=list)
    """Why no stand-in could be made for some."""
    _made: dict[str, Path] = field(default_factory=dict)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(self.faults)) or [
            f"The trial ran on seeded weights in place of {', '.join(self._made)}."
        ] * bool(self._made)

    def for_extractor(self, name: str, settings: Settings) -> Settings:
        """The settings with a stand-in named for this extractor's weights."""
        its = spec(name)
        if not its.build and not its.configs:
            return _with_weights(settings, name, self._of_architecture(name))
        source = weights_source(name)
        folder = self._of_transformers(weights_name(name), source)
        return settings if self.faults else _with_weights(settings, name, folder)

    def for_captioner(self, settings: Settings, cache: Path) -> Settings:
        """The same for the pretrained files on which a captioner builds, if it does and they are absent."""
        require_libraries(settings)
        if not (wanted := pretrained_of(settings)) or find_pretrained(settings, cache):
            return settings
        folder = self._of_transformers(wanted.repo, pretrained_source(wanted))
        return settings if self.faults else _with_weights(settings, settings.model, folder)

    def for_model(self, name: str) -> Path:
        """The folder of a stand-in for a whole model of transformers."""
        return self._of_transformers(name, model_source(name))

    def _of_architecture(self, name: str) -> Path:
        import safetensors.torch
        import torch

        from reelcap.pipeline.weights.seeded import seeded

        if (key := weights_name(name)) not in self._made:
            with as_input_errors(), torch.device("meta"):
                network_file(name).source(name)  # which refuses a name that nobody publishes
                state = network_file(name).architecture(name).state_dict()
            self._made[key] = path = self.scratch / f"{len(self._made)}.safetensors"
            safetensors.torch.save_file(seeded({key: tuple(value.shape) for key, value in state.items()}), path)
            self.sizes[key] = path.stat().st_size
        return self._made[key]

    def _of_transformers(self, name: str, source: object) -> Path:
        """Only the model's small files are fetched, which say what shape it has."""
        folder = self._made.setdefault(name, self.scratch / f"seeded-{len(self._made)}")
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


def _with_weights(settings: Settings, name: str, path: Path) -> Settings:
    return replace(settings, extract=replace(settings.extract, weights=settings.extract.weights | {name: str(path)}))


def _write_seeded_model(folder: Path) -> None:
    import torch
    import transformers

    from reelcap.extractors.hub.files import loading_quietly

    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    if not (model_class := getattr(transformers, (config.architectures or [""])[0], None)):
        raise ValueError(f"transformers has no such architecture as {config.architectures}")
    with loading_quietly(transformers), torch.random.fork_rng(devices=[]), torch.no_grad():
        with torch.device("meta"):
            model = model_class(config).to(torch.bfloat16)
        torch.manual_seed(0)
        model.to_empty(device="cpu").tie_weights()
        for weights in model.parameters():
            weights.uniform_(-0.03, 0.03).add_(weights.ndim == 1)
        small = {path: path.read_bytes() for path in folder.glob("*.json")}
        model.save_pretrained(folder)
    for path, content in small.items():
        path.write_bytes(content)
