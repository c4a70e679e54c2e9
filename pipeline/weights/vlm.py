"""Which models of transformers can be asked about pictures, and how. No weights are fetched of any other."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from reelcap.data.errors import InputError
from reelcap.pipeline.settings.backends import VlmSettings
from reelcap.pipeline.weights.errors import first_line
from reelcap.pipeline.weights.record import Weights
from reelcap.pipeline.weights.transformers_model import CONFIG, TOKENIZER_CONFIG, read_config, transformers_weights

_TILING = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan")
"""Options with which processors cut a picture into many, each of which costs what a frame does."""


def vlm_weights(settings: VlmSettings, cache: Path) -> Weights:
    """The folder of the vision-language model that `settings.checkpoint` names."""
    name = settings.checkpoint
    return transformers_weights(name, cache, partial(_check_arrived_file, name), "vlm.checkpoint", "--model FOLDER")


def load_processor(name: str, folder: Path) -> Any:
    """The model's processor, ready for batches of chats.

    A model is refused unless transformers runs it with its own code, and it can be asked about a picture.
    """
    _require_supported(name, folder / CONFIG)
    import transformers

    try:
        processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    except Exception as error:  # its tokenizers and optional libraries each have errors of their own
        raise InputError(f"{name}: its processor cannot be loaded ({first_line(error)}).") from None
    if not hasattr(processor, "image_processor"):
        raise InputError(f"{name}: has no processor of pictures. Its preprocessor_config.json may be missing.")
    if not processor.chat_template and not processor.tokenizer.chat_template:
        raise InputError(f"{name}: has no chat template, so it cannot be asked. Give the model's instruct version.")
    processor.chat_template = processor.chat_template or processor.tokenizer.chat_template
    processor.tokenizer.padding_side = "left"
    processor.tokenizer.pad_token = processor.tokenizer.pad_token or processor.tokenizer.eos_token
    grey_frame = np.full((1, 224, 224, 3), 128, np.uint8)
    try:
        chat_inputs(processor, [(grey_frame, "Say.")])
    except Exception as error:  # a template may raise anything
        raise InputError(f"{name}: cannot be asked about a picture ({first_line(error)}).") from None
    return processor


def chat_inputs(processor: Any, questions: Sequence[tuple[np.ndarray, str]]) -> Any:
    """All that the model takes for a batch, in which each chat is some frames and then a prompt."""
    chats = []
    for frames, prompt in questions:
        pictures = [{"type": "image", "image": Image.fromarray(frame)} for frame in frames]
        text = {"type": "text", "text": _as_plain_text(prompt, processor.tokenizer)}
        chats.append([{"role": "user", "content": [*pictures, text]}])
    options = {option: False for option in _TILING if hasattr(processor.image_processor, option)}
    if "do_image_splitting" in options and hasattr(processor.image_processor, "max_image_size"):
        options["do_resize"] = False  # or it would enlarge each frame for tiles, only to shrink it again
    template_options = {"enable_thinking": False} if "enable_thinking" in str(processor.chat_template) else {}
    return processor.apply_chat_template(
        chats,
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
        processor_kwargs=options | {"padding": True},
        **template_options,
    )


def _as_plain_text(prompt: str, tokenizer: Any) -> str:
    """The prompt with an invisible character inside any special token, so that a user's "<image>" stays text."""
    for token in tokenizer.get_added_vocab():
        if token.startswith(("<", "[")):
            prompt = prompt.replace(token, f"{token[0]}\N{WORD JOINER}{token[1:]}")
    return prompt


def _require_supported(name: str, config_file: Path) -> None:
    """Refuse a model that is not one of the image-text-to-text models that transformers implements itself."""
    from transformers import __version__
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES as SUPPORTED

    config = read_config(name, config_file)
    kind = str(config.get("model_type"))
    if kind not in SUPPORTED:
        own_code = " It brings code of its own, which Reelcap never runs." if "auto_map" in config else ""
        raise InputError(
            f"{name} is a {kind!r} model, and not one of the image-text-to-text models of transformers {__version__}."
            f"{own_code} Give another --model, or run it in a server and give --server."
        )


def _check_arrived_file(name: str, arrived: Path) -> None:
    """Refuse an unusable model during its download: at the first of its small files, and again at the last."""
    if arrived.name == CONFIG:
        _require_supported(name, arrived)
    elif arrived.name == TOKENIZER_CONFIG:
        load_processor(name, arrived.parent)
