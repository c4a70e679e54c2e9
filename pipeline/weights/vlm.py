"""Which models of transformers can be asked about pictures, and how. No weights are fetched of any other."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from reelcap.data.errors import InputError
from reelcap.pipeline.weights.transformers_model import CONFIG, TOKENIZER_CONFIG, first_line, obtain_model, read_config

_TILING = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan")
"""Options with which processors cut a picture into many, each of which costs what a frame does."""


def obtain_vlm(name: str, cache: Path) -> Path:
    return obtain_model(name, cache, partial(_check, name), "--model FOLDER")


def load_processor(name: str, folder: Path) -> Any:
    """Only of a model that transformers runs with its own code, and that can be asked something."""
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
    try:
        chat_inputs(processor, [(np.full((1, 224, 224, 3), 128, np.uint8), "Say.")])
    except Exception as error:  # a template may raise anything
        raise InputError(f"{name}: cannot be asked about a picture ({first_line(error)}).") from None
    return processor


def chat_inputs(processor: Any, questions: Sequence[tuple[np.ndarray, str]]) -> Any:
    """All that the model takes for a batch, in which each chat is some frames and then a prompt."""
    chats = []
    for frames, prompt in questions:
        for mark in processor.tokenizer.get_added_vocab():  # so that a user's "<image>" stays text
            if mark.startswith(("<", "[")):
                prompt = prompt.replace(mark, f"{mark[0]}\N{WORD JOINER}{mark[1:]}")
        pictures = [{"type": "image", "image": Image.fromarray(frame)} for frame in frames]
        chats.append([{"role": "user", "content": [*pictures, {"type": "text", "text": prompt}]}])
    options = {option: False for option in _TILING if hasattr(processor.image_processor, option)}
    if "do_image_splitting" in options and hasattr(processor.image_processor, "max_image_size"):
        options["do_resize"] = False  # or it would enlarge each frame for tiles, only to shrink it again
    return processor.apply_chat_template(
        chats,
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
        processor_kwargs=options | {"padding": True},
        **({"enable_thinking": False} if "enable_thinking" in str(processor.chat_template) else {}),
    )


def _require_supported(name: str, config: Path) -> None:
    from transformers import __version__
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES as SUPPORTED

    settings = read_config(name, config)
    if (kind := str(settings.get("model_type"))) not in SUPPORTED:
        own_code = " It brings code of its own, which Reelcap never runs." * ("auto_map" in settings)
        raise InputError(
            f"{name} is a {kind!r} model, and not one of the image-text-to-text models of transformers {__version__}."
            f"{own_code} Give another --model, or run it in a server and give --server."
        )


def _check(name: str, arrived: Path) -> None:
    if arrived.name == CONFIG:
        _require_supported(name, arrived)
    elif arrived.name == TOKENIZER_CONFIG:
        load_processor(name, arrived.parent)
