"""SigLIP's text tower, whose vectors lie in the space of its pictures'."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open

from reelcap.extractors.checkpoint import refuse_mismatch
from reelcap.extractors.hub.files import import_transformers, loading_quietly, read_json
from reelcap.extractors.spec import ExtractorError

TOKENIZER = "tokenizer.json"
BATCH = 32
_TOWER = "text_model."
_PAD = "</s>"


class SiglipText:
    def __init__(self, checkpoint: Path, device: torch.device, dtype: torch.dtype) -> None:
        """Load the text tower from a whole SigLIP's `checkpoint`, and the config.json and tokenizer beside it."""
        transformers = import_transformers("SigLIP")
        settings = read_json(checkpoint.with_name("config.json"))
        from tokenizers import Tokenizer

        if settings.get("model_type") != "siglip":
            raise ExtractorError(f"{checkpoint.parent}: not a whole SigLIP model, with its text tower.")
        with safe_open(checkpoint, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in list(file.keys()) if name.startswith(_TOWER)}
        with loading_quietly(transformers):
            config = transformers.SiglipTextConfig.from_dict(settings.get("text_config", {}))
            self._model, report = transformers.SiglipTextModel.from_pretrained(
                None, config=config, state_dict=tensors, dtype=dtype, output_loading_info=True
            )
        refuse_mismatch(checkpoint, "SigLIP's text", missing=sorted(report["missing_keys"]))
        self._model.to(device)
        try:
            self._tokenizer = Tokenizer.from_buffer(checkpoint.with_name(TOKENIZER).read_bytes())
        except (OSError, ValueError):
            raise ExtractorError(
                f"{checkpoint.with_name(TOKENIZER)}: missing or damaged. Copy it from the model."
            ) from None
        # It was trained on texts of just this length, and reads its vector from the last position.
        self._tokenizer.enable_truncation(config.max_position_embeddings)
        self._tokenizer.enable_padding(length=config.max_position_embeddings, pad_id=self._tokenizer.token_to_id(_PAD))

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """The texts' vectors as float32 (texts, width), each of length 1."""
        valid_texts = [text.encode(errors="replace").decode() for text in texts]
        encodings = self._tokenizer.encode_batch(valid_texts)
        ids = torch.tensor([encoding.ids for encoding in encodings], device=self._model.device)
        vectors = torch.cat([self._model(batch).pooler_output.float() for batch in ids.split(BATCH)])
        return torch.nn.functional.normalize(vectors).cpu().numpy()
