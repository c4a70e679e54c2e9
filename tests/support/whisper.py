"""A tiny seeded Whisper, in the files that the real one is published in."""

import torch
import transformers as hf
from tokenizers import ByteLevelBPETokenizer

MARKS = ["<|endoftext|>", "<|startoftranscript|>", "<|en|>", "<|de|>", "<|transcribe|>", "<|notimestamps|>"]


def write_tiny_whisper(folder):
    """Returns the model."""
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(["good day"], 300, 1, show_progress=False)
    pieces.add_special_tokens(MARKS)
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer)
    end, start, english, german, transcribe, untimed = tokenizer.convert_tokens_to_ids(MARKS)
    ids = {"pad_token_id": end, "bos_token_id": end, "eos_token_id": end, "decoder_start_token_id": start}
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    sizes = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()}
    config = hf.WhisperConfig(vocab_size=len(tokenizer), d_model=16, max_target_positions=24, **sizes, **ids)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = hf.WhisperForConditionalGeneration(config).eval()
        for weight in model.parameters():
            if weight.ndim > 1:
                weight.normal_(std=weight[0].numel() ** -0.5)
    model.generation_config = hf.GenerationConfig(
        **ids,
        lang_to_id={"<|en|>": english, "<|de|>": german},
        task_to_id={"transcribe": transcribe},
        no_timestamps_token_id=untimed,
        is_multilingual=True,
    )
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    hf.WhisperFeatureExtractor().save_pretrained(folder)
    return model
