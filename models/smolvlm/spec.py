"""SmolVLM2's spec. It imports the network only to build one, so that a cached run needs no torch."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from reelcap.models.configs import Blueprint
from reelcap.models.smolvlm.config import SmolVlmConfig
from reelcap.models.smolvlm.tokenizer import TOKENIZER, SmolVlmTokenizer
from reelcap.models.spec import CaptionerSpec, Pretrained, PretrainedError

if TYPE_CHECKING:
    from reelcap.models.captioner import Captioner

FILES = ("config.json", "preprocessor_config.json", TOKENIZER, "model.safetensors")


def _build(config: SmolVlmConfig, blueprint: Blueprint) -> "Captioner":
    from reelcap.models.smolvlm.network import SmolVlm

    return SmolVlm(config, blueprint)


def _pretrained(config: SmolVlmConfig) -> Pretrained:
    libraries = ("transformers", "peft") if config.rank else ("transformers",)
    require_family = partial(_require_family, config.checkpoint)
    return Pretrained(config.checkpoint, FILES, libraries, check=SmolVlmTokenizer, check_config=require_family)


def _require_family(checkpoint: str, file: Path) -> None:
    """Refuse a checkpoint whose config.json, which is `file`, is damaged or of another family than SmolVLM2."""
    try:
        kind = json.loads(file.read_bytes()).get("model_type")
    except (ValueError, AttributeError):
        raise PretrainedError(f"{checkpoint}: its {file.name} is damaged.") from None
    if kind != "smolvlm":
        raise PretrainedError(f"{checkpoint} is a {kind!r} model, and not one of the SmolVLM2 family.")


SPEC = CaptionerSpec(
    name="smolvlm",
    settings=SmolVlmConfig,
    build=_build,
    tokenizer=SmolVlmTokenizer,
    pretrained=_pretrained,
    extractor=lambda config: f"smolvlm:{'tiled:' if config.tiled else ''}{config.checkpoint}",
    trains=lambda name: "lora_" in name,
    saves=lambda name: False,
)
