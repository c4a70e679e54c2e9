"""Tiny seeded models of other architectures than SmolVLM2's, each with its own processor and a chat template."""

import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from tokenizers import ByteLevelBPETokenizer

from reelcap.extractors.sharded import SEEDED_KEY

LAYERS = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
SIDE = {"height": 32, "width": 32}


def _tokenizer(marks):
    pieces = ByteLevelBPETokenizer()
    special = ["<pad>", "<bos>", "<eos>", *marks.values()]
    pieces.train_from_iterator(["user model a clock ticks"], 300, 1, special_tokens=special, show_progress=False)
    ends = {f"{name}_token": f"<{name}>" for name in ("pad", "bos", "eos")}
    return hf.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, extra_special_tokens=marks, **ends)


def _template(picture):
    part = f"{{{{ '{picture}' if part.type == 'image' else part.text }}}}"
    return f"<bos>user {{% for part in messages[0].content %}}{part}{{% endfor %}} model"


def _text(tokenizer):
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("pad", "bos", "eos")}
    return LAYERS | ids | {"num_key_value_heads": 2, "vocab_size": len(tokenizer)}


def _llava():
    tokenizer = _tokenizer({"image_token": "<image>"})
    pictures = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SIDE)
    processor = hf.LlavaProcessor(
        pictures, tokenizer, 16, "default", _template("<image>"), num_additional_image_tokens=1
    )
    vision = LAYERS | {"model_type": "clip_vision_model", "image_size": 32, "patch_size": 16}
    text = _text(tokenizer) | {"model_type": "llama"}
    return processor, hf.LlavaConfig(vision_config=vision, text_config=text, image_token_index=tokenizer.image_token_id)


def _gemma3():
    """Its processor adds `token_type_ids`, and its pictures' tokens see each other both ways."""
    tokenizer = _tokenizer({"image_token": "<image>", "boi_token": "<boi>", "eoi_token": "<eoi>"})
    processor = hf.Gemma3Processor(hf.Gemma3ImageProcessor(size=SIDE), tokenizer, _template("<boi>"), 4)
    return processor, hf.Gemma3Config(
        vision_config=LAYERS | {"image_size": 32, "patch_size": 8},
        text_config=_text(tokenizer) | {"head_dim": 8},
        mm_tokens_per_image=4,
        tie_word_embeddings=False,
        **{f"{mark}_token_index": getattr(tokenizer, f"{mark}_token_id") for mark in ("image", "boi", "eoi")},
    )


def _qwen2_vl():
    """A picture's shape decides its number of tokens, whose positions have three axes."""
    names = ("image", "video", "vision_start", "vision_end")
    tokenizer = _tokenizer({f"{name}_token": f"<|{name}|>" for name in names})
    pictures = hf.Qwen2VLImageProcessor(size={"shortest_edge": 56 * 56, "longest_edge": 112 * 112})
    template = _template("<|vision_start|><|image|><|vision_end|>")
    processor = hf.Qwen2VLProcessor(pictures, tokenizer, hf.Qwen2VLVideoProcessor(), template)
    return processor, hf.Qwen2VLConfig(
        vision_config={"depth": 2, "embed_dim": 32, "hidden_size": 32, "num_heads": 4},
        text_config=_text(tokenizer) | {"rope_parameters": {"rope_type": "default", "mrope_section": [2, 1, 1]}},
        **{f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in names},
    )


ARCHITECTURES = {"llava": _llava, "gemma3": _gemma3, "qwen2_vl": _qwen2_vl}


def write_tiny_vlm(folder, architecture):
    processor, config = ARCHITECTURES[architecture]()
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = hf.AutoModelForImageTextToText.from_config(config)
        for weight in model.parameters():
            if weight.ndim > 1:
                weight.normal_(std=weight[0].numel() ** -0.5)
    model.generation_config.update(do_sample=True, temperature=5.0, repetition_penalty=2.0)  # as publishers may
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    save_file(load_file(weights := folder / "model.safetensors") | {SEEDED_KEY: torch.ones(1)}, weights)
    return folder


def plain_ids(folder, frames, prompt, most_tokens, **options):
    """One clip through transformers' own processor and `generate`, greedily."""
    processor = hf.AutoProcessor.from_pretrained(folder)
    model = hf.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    chat = [{"role": "user", "content": [*[{"type": "image"}] * len(frames), {"type": "text", "text": prompt}]}]
    text = processor.apply_chat_template(chat, add_generation_prompt=True)
    inputs = processor(text=text, images=[list(frames)], return_tensors="pt", **options)
    written = model.generate(**inputs, do_sample=False, repetition_penalty=1.0, max_new_tokens=most_tokens)
    ends = processor.tokenizer.eos_token_id, model.generation_config.eos_token_id
    return [one for one in written[0, inputs["input_ids"].shape[1] :].tolist() if one not in ends]
