"""A seeded model of SmolVLM2's architecture, in the files that the real one is published in."""

import json
import random
import string

import torch
from safetensors.torch import save_file

from reelcap.extractors.sharded import SEEDED_KEY
from reelcap.models.configs import Blueprint, InputConfig, Sizes
from reelcap.models.smolvlm.config import SmolVlmConfig
from reelcap.models.smolvlm.tokenizer import SmolVlmTokenizer

SIDE, TOKENS, WIDTH = 32, 4, 32
FULL_VOCABULARY = 49_280
MARKS = ["<|im_start|>", "<|im_end|>", "<global-img>", "<fake_token_around_image>", "<image>", "<end_of_utterance>"]
CHAT_TEMPLATE = (
    "<|im_start|>User:{% for part in messages[0].content %}{{ part.text or '<image>' }}{% endfor %}"
    "<end_of_utterance>\nAssistant:"
)
TEXT = ["User: Assistant: A clock ticks loudly. A clock ticks in silence. the bars flicker", SmolVlmConfig.prompt]


def do_without_num2words():
    """SmolVLM2's processor demands it, and calls it only for videos. A GPU's machine may not have it."""
    from transformers.models.smolvlm import processing_smolvlm

    processing_smolvlm.num2words = processing_smolvlm.num2words or str


def write_tiny_smolvlm(folder, seed=0, sharded=False):
    layers = {"hidden_size": WIDTH, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    vision, text = layers | {"image_size": SIDE, "patch_size": 8}, layers | {"num_key_value_heads": 2}
    return _write(folder, vision, text, 2, TEXT, seed, sharded)


def write_full_size_smolvlm(folder, captions):
    """The sizes of the 256M model. Its tokenizer has the words of `captions`, and made-up ones up to the real count."""
    vision = {"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12}
    text = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "num_attention_heads": 9}
    made_up = ["".join(random.Random(n).choices(string.ascii_lowercase, k=8)) for n in range(FULL_VOCABULARY)]
    vision, text = vision | {"image_size": 512, "patch_size": 16}, text | {"num_key_value_heads": 3}
    return _write(folder, vision, text, 4, [*TEXT, *captions] * 2 + made_up)


def _write(folder, vision, text, scale_factor, sentences, seed=0, sharded=False):
    import transformers
    from tokenizers import ByteLevelBPETokenizer

    do_without_num2words()
    folder.mkdir(parents=True, exist_ok=True)
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(sentences, FULL_VOCABULARY, min_frequency=1, special_tokens=MARKS, show_progress=False)
    pieces.save(str(folder / "tokenizer.json"))
    config = transformers.SmolVLMConfig(
        vision_config=vision,
        text_config=text | {"model_type": "llama", "vocab_size": pieces.get_vocab_size()},
        scale_factor=scale_factor,
        image_token_id=MARKS.index("<image>"),
        pad_token_id=MARKS.index("<|im_end|>"),
    )
    config.save_pretrained(folder)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        shapes = transformers.SmolVLMForConditionalGeneration(config).state_dict()
        tensors = {key: torch.randn(w.shape) / w[0].numel() ** 0.5 if w.ndim > 1 else w for key, w in shapes.items()}
    tensors["lm_head.weight"] *= 3  # so that adapters alone can make it sure of a word
    _save(tensors | {SEEDED_KEY: torch.ones(1)}, folder, sharded)
    pictures = transformers.SmolVLMImageProcessor(max_image_size={"longest_edge": vision["image_size"]})
    pictures.image_mean = pictures.image_std = [0.5] * 3
    marks = {"pad_token": "<|im_end|>", "eos_token": "<end_of_utterance>"}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"), **marks)
    tokens = (vision["image_size"] // vision["patch_size"] // scale_factor) ** 2
    videos = transformers.SmolVLMVideoProcessor()
    transformers.SmolVLMProcessor(pictures, tokenizer, videos, tokens, CHAT_TEMPLATE).save_pretrained(folder)
    pictures.save_pretrained(folder)
    return folder


def _save(tensors, folder, sharded):
    parts = {key: f"model-{n % 2 + 1:05}-of-00002" if sharded else "model" for n, key in enumerate(tensors)}
    for part in set(parts.values()):
        save_file({k: v for k, v in tensors.items() if parts[k] == part}, folder / f"{part}.safetensors")
    if sharded:
        index = {"metadata": {}, "weight_map": {key: f"{part}.safetensors" for key, part in parts.items()}}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def language_model(folder, steps=1, width=TOKENS * WIDTH, **settings):
    """The captioner and its tokenizer. Adapters, which start at nothing, are given values."""
    from reelcap.models.smolvlm.network import SmolVlm

    tokenizer = SmolVlmTokenizer(folder)
    sizes = Sizes(streams=(width,), steps=steps, words=len(tokenizer))
    torch.manual_seed(0)
    blueprint = Blueprint(inputs=InputConfig(), sizes=sizes, special=tokenizer.special, pretrained=folder)
    model = SmolVlm(SmolVlmConfig(**settings), blueprint).eval()
    for name, weight in model.named_parameters():
        if weight.requires_grad_("lora_" in name).requires_grad:
            torch.nn.init.normal_(weight, std=0.1)
    return model, tokenizer


def plain_model(folder, dtype=torch.float32):
    """transformers' own processor and model."""
    import transformers as hf

    model = hf.AutoModelForImageTextToText.from_pretrained(folder, dtype=dtype)
    return hf.AutoProcessor.from_pretrained(folder), model


def plain_inputs(processor, frames, prompt):
    """A chat of whole pictures and a prompt, as the model card writes it."""
    chat = [{"role": "user", "content": [*[{"type": "image"}] * len(frames), {"type": "text", "text": prompt}]}]
    text = processor.apply_chat_template(chat, add_generation_prompt=True)
    return processor(text=text, images=[frames], do_image_splitting=False, do_resize=False, return_tensors="pt")
