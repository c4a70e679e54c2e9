"""The language half of a SmolVLM2 checkpoint, in transformers' layers."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from transformers import LlamaModel, SmolVLMConfig

from reelcap.models.spec import PretrainedError

# How the names of the two parts' tensors begin.
BODY = "model.text_model."
HEAD = "lm_head."


def load_language_model(folder: Path) -> tuple[LlamaModel, nn.Linear]:
    """The language model's layers and its output matrix, in fp32, from a checkpoint's folder."""
    try:
        whole = json.loads((folder / "config.json").read_bytes())
        config = SmolVLMConfig(text_config=whole["text_config"], pad_token_id=0).text_config
        with torch.device("meta"):
            body = LlamaModel(config)
            head = nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        body.load_state_dict(_tensors(folder, BODY), assign=True)
        head.load_state_dict(_tensors(folder, HEAD), assign=True)
    except (KeyError, ValueError, RuntimeError, SafetensorError) as error:
        cause = str(error).splitlines()[-1].strip()[:200]
        raise PretrainedError(f"{folder}: damaged, or not a SmolVLM2 model ({cause}). Get it again.") from None
    body.rotary_emb = type(body.rotary_emb)(config)  # its table is in no checkpoint
    return body, head


def _tensors(folder: Path, prefix: str) -> dict[str, Tensor]:
    """The checkpoint's tensors whose names begin with `prefix`, in fp32 and without it. It may be in shards."""
    tensors: dict[str, Tensor] = {}
    for path in list(folder.glob("model.safetensors")) or sorted(folder.glob("model-*.safetensors")):
        with safe_open(path, "pt") as file:
            names = [name for name in list(file.keys()) if name.startswith(prefix)]
            tensors |= {name.removeprefix(prefix): file.get_tensor(name).to(torch.float32, copy=True) for name in names}
    return tensors
