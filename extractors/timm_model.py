"""Any image model of timm's, pooled, with the preprocessing of its own pretrained configuration."""

import copy
import difflib
import sys

import timm
import torch
from timm.models import PretrainedCfg
from torch import Tensor, nn

from reelcap.extractors.checkpoint import Checkpoint, load_strictly
from reelcap.extractors.extractor import Extractor
from reelcap.extractors.hub.revisions import split_revision
from reelcap.extractors.pixels import Pixels
from reelcap.extractors.registry import HUB_CHECKPOINTS, HUB_PREFIX, SPECS
from reelcap.extractors.spec import Download, ExtractorError, HubFiles


class TimmModel(Extractor):
    preprocessing: Pixels

    def __init__(self, model: nn.Module, preprocessing: Pixels) -> None:
        super().__init__()
        self.model = model
        self.preprocessing = preprocessing

    def forward(self, windows: Tensor) -> Tensor:
        return self.model(windows[:, 0].contiguous(memory_format=torch.channels_last))

    @torch.no_grad()
    def fold_batch_norms(self) -> None:
        """Merge the batch norms into the convolutions, unless a probe shows that this changes the output.

        Among a thousand architectures, some do not run their layers in the order declared.
        """
        if not any(isinstance(layer, nn.BatchNorm2d) for layer in self.modules()):
            return
        probe = torch.randn(1, 1, 3, *self.preprocessing.crop, generator=torch.Generator().manual_seed(0))
        unfolded = copy.deepcopy(self.model)
        expected = self(probe)
        super().fold_batch_norms()
        if not (self(probe) - expected).norm() <= 1e-3 * expected.norm():
            self.model = unfolded


def source(name: str) -> HubFiles | Download:
    """Where timm publishes this model's weights: on the hub, or else at an address."""
    config = _config(name)
    _, revision = split_revision(name)
    if config.hf_hub_id:
        files = (config.hf_hub_filename,) if config.hf_hub_filename else HUB_CHECKPOINTS
        repo = f"{split_revision(config.hf_hub_id)[0]}@{revision}" if revision else config.hf_hub_id
        return HubFiles(repo=repo, checkpoints=files)
    if revision:
        raise ExtractorError(f"{name}: this model is not on the hub, so it has no revisions. Leave out @{revision}.")
    if config.url:
        return Download(url=config.url)
    raise ExtractorError(f"timm publishes no weights for {name}. Name a checkpoint in the setting extract.weights.")


def architecture(name: str) -> nn.Module:
    return timm.create_model(split_revision(name)[0], pretrained=False)


def build(name: str, checkpoint: Checkpoint) -> Extractor:
    """timm's model without its classifier, with weights under timm's names or the original authors'."""
    config = _config(name)
    model = timm.create_model(split_revision(name)[0], pretrained=False, num_classes=0)
    tensors = checkpoint.tensors
    wanted = model.state_dict()
    translate = getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None)
    if translate and not wanted.keys() <= tensors.keys():  # the original authors' key names
        tensors = translate(tensors, model)
    classifiers = [config.classifier] if isinstance(config.classifier, str) else config.classifier or []
    heads = {"AuxLogits", *(classifier.partition(".")[0] for classifier in classifiers)}
    used = {key: value for key, value in tensors.items() if key in wanted or key.partition(".")[0] not in heads}
    load_strictly(model, used, checkpoint.path, name)
    return TimmModel(model, timm_pixels(config))


def timm_pixels(config: PretrainedCfg) -> Pixels:
    """The preprocessing that timm uses to evaluate a model of this configuration."""
    _, height, width = config.input_size
    scaled = int(height / config.crop_pct), int(width / config.crop_pct)
    return Pixels(
        resize=scaled if config.crop_mode == "squash" else max(scaled),
        crop=(height, width),
        mean=tuple(config.mean),
        std=tuple(config.std),
        interpolation="bilinear" if config.interpolation == "bilinear" else "bicubic",
        letterbox=config.crop_mode == "border",
    )


def _config(name: str) -> PretrainedCfg:
    """timm's configuration for a model's weights. A name that timm lacks is refused, with the nearest that exists."""
    model = name.partition("@")[0]
    tagged = timm.list_pretrained()
    if timm.is_model(model) and ("." not in model or model in tagged):
        return timm.get_pretrained_cfg(model) or PretrainedCfg()
    if model in SPECS:
        raise ExtractorError(f"{name}: only the name of a model on the hub takes a revision. Write {model}.")
    if "/" in model:
        raise ExtractorError(f"No extractor is called {name!r}. For the hub or a folder, write {HUB_PREFIX}{name}.")
    nearest = difflib.get_close_matches(model.lower(), [*SPECS, *tagged, *timm.list_models()], n=1, cutoff=0)[0]
    raise ExtractorError(
        f"No extractor is called {name!r}. The nearest name is {nearest!r}. For a plug-in's, add --plugin FILE.py."
    )
