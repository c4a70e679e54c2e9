"""The back end of an image-text-to-text model of transformers, through its own processor and chat template."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor

from data.errors import InputError
from data.processes import keep_freed_memory
from extractors.hub import cpu_attention
from models.sentences import first_sentence
from pipeline.backends.answers import caption_in, without_thoughts
from pipeline.backends.backend import Backend, Candidate, NoCaption
from pipeline.devices.choice import choose_device, computes_bf16, extraction_dtype, name_device
from pipeline.devices.resources import if_out_of_memory
from pipeline.features.live import DecodedClip
from pipeline.settings.records import MOST_BEAMS, Settings
from pipeline.settings.untrained import VLM, VlmSettings
from pipeline.weights.vlm import first_line, load_processor

_TILING = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan")
"""Options with which processors cut a picture into many, each of which costs what a frame does."""
MOST_CLIPS = {"cpu": 8}
"""By the type of device; 32 on any other."""


class VlmBackend(Backend):
    most_candidates, short_side, chooses_frames = MOST_BEAMS, 512, True

    @if_out_of_memory("Loading the model", "give a smaller --model")
    def __init__(self, folder: Path, settings: Settings) -> None:
        self._asked: VlmSettings = settings.table(VLM)
        self.frames, self._search, self._most_tokens = settings.steps, settings.search, int(settings.words.max_words)
        device = choose_device(settings.machine.device)
        dtype = model_dtype(settings.extract.precision, device)
        self._processor = load_processor(self._asked.checkpoint, folder)
        self._tokenizer = self._processor.tokenizer
        self._tokenizer.padding_side = "left"
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        self._model = _load_model(self._asked.checkpoint, folder, dtype).to(device)
        ends = self._model.generation_config.eos_token_id
        self._ends = {*(ends if isinstance(ends, list) else [ends]), self._tokenizer.eos_token_id} - {None}
        # In place of the publisher's, which may sample, or penalise the tokens with which a batch is padded.
        self._model.generation_config = transformers.GenerationConfig(
            eos_token_id=sorted(self._ends) or None,
            pad_token_id=self._tokenizer.pad_token_id,
            bos_token_id=self._model.generation_config.bos_token_id,
            decoder_start_token_id=self._model.generation_config.decoder_start_token_id,
        )
        self._prompt = self._asked.prompt
        for mark in self._tokenizer.get_added_vocab():  # so that a user's "<image>" stays text
            if mark.startswith(("<", "[")):
                self._prompt = self._prompt.replace(mark, f"{mark[0]}\N{WORD JOINER}{mark[1:]}")
        self.fewest_clips = self.most_clips(1)
        if device.type == "cpu":
            keep_freed_memory()
            tower = getattr(self._model.config, "vision_config", None)
            if dtype == torch.bfloat16 and getattr(tower, "_attn_implementation", None) == cpu_attention.USUAL:
                self._model.set_attn_implementation({"vision_config": cpu_attention.NAME})
        name_device(f"Captioning with {self._asked.checkpoint}", device, dtype)

    def most_clips(self, n_best: int) -> int:
        return max(1, MOST_CLIPS.get(self._model.device.type, 32) // max(self._search.beam, n_best))

    @torch.inference_mode()
    @if_out_of_memory("Captioning", "lower --frames")
    def caption(self, clips: Sequence[DecodedClip], n_best: int) -> list[list[Candidate] | NoCaption]:
        """A batch that is too large is halved."""
        try:
            return [_best(found, n_best) for found in self._generate(clips, max(self._search.beam, n_best))]
        except torch.OutOfMemoryError:
            if len(clips) == 1:
                raise
        half = len(clips) // 2
        return self.caption(clips[:half], n_best) + self.caption(clips[half:], n_best)

    def _generate(self, clips: Sequence[DecodedClip], beam: int) -> list[list[Candidate | NoCaption]]:
        inputs = self._inputs(clips)
        start = 1 if self._model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        chosen: list[Tensor] = []

        def look(ids: Tensor, scores: Tensor) -> Tensor:
            if scores.isnan().any():
                raise InputError(f"{self._asked.checkpoint} overflows. Add --set extract.precision=fp32.")
            if size := self._search.no_repeat:  # of the answer alone
                scores = transformers.NoRepeatNGramLogitsProcessor(size)(ids[:, start:], scores)
            chosen.append(scores.log_softmax(dim=-1).amax(dim=-1))
            return scores

        def has_a_sentence(ids: Tensor, scores: Tensor) -> Tensor:
            texts = [without_thoughts(self._text(row)) for row in ids[:, start:].tolist()]
            return torch.tensor([len(first_sentence(text, False)) + 1 < len(text) for text in texts], device=ids.device)

        beams = {"num_beams": beam, "num_return_sequences": beam, "length_penalty": self._search.length_penalty}
        found = self._model.generate(
            **inputs,
            **(beams | {"output_scores": True} if beam > 1 else {}),
            max_new_tokens=self._most_tokens,
            logits_processor=[look],
            stopping_criteria=[has_a_sentence] * (self._asked.one_sentence and beam == 1),
            return_dict_in_generate=True,
            use_cache=True,
        )
        if beam > 1:
            log_probabilities = self._model.compute_transition_scores(found.sequences, found.scores, found.beam_indices)
        else:
            log_probabilities = torch.stack(chosen, dim=1)
        candidates = list(map(self._candidate, found.sequences[:, start:].tolist(), log_probabilities.tolist()))
        return [candidates[first : first + beam] for first in range(0, len(candidates), beam)]

    def _inputs(self, clips: Sequence[DecodedClip]) -> Any:
        pictures = [[{"type": "image", "image": Image.fromarray(frame)} for frame in clip.frames] for clip in clips]
        chats = [[{"role": "user", "content": [*its, {"type": "text", "text": self._prompt}]}] for its in pictures]
        sizing = self._processor.image_processor
        options = {option: False for option in _TILING if hasattr(sizing, option)}
        if "do_image_splitting" in options and hasattr(sizing, "max_image_size"):
            options["do_resize"] = False  # or it would enlarge each frame for tiles, only to shrink it again
        inputs = self._processor.apply_chat_template(
            chats,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs=options | {"padding": True},
            **({"enable_thinking": False} if "enable_thinking" in str(self._processor.chat_template) else {}),
        )
        return inputs.to(self._model.device, dtype=self._model.dtype)

    def _candidate(self, written: list[int], log_probabilities: list[float]) -> Candidate | NoCaption:
        ids = list(takewhile(lambda one: one not in self._ends and one != self._tokenizer.pad_token_id, written))
        has_ended = len(ids) < len(written) and written[len(ids)] in self._ends
        caption = caption_in(self._text(ids), not has_ended, self._asked.one_sentence)
        if isinstance(caption, NoCaption):
            return caption
        probability = math.exp(sum(log_probabilities[: len(ids) + has_ended]))
        words = [self._tokenizer.decode([one]).strip() for one in ids]
        return replace(caption, probability=probability, ids=tuple(ids), words=words)

    def _text(self, ids: list[int]) -> str:
        """Without half a character where the ids were cut."""
        return self._tokenizer.decode(ids, skip_special_tokens=True).rstrip("\N{REPLACEMENT CHARACTER}")


def _best(found: Sequence[Candidate | NoCaption], n_best: int) -> list[Candidate] | NoCaption:
    """Of several with one text, the first is kept."""
    by_text: dict[str, Candidate] = {}
    for one in found:
        if isinstance(one, Candidate):
            by_text.setdefault(one.text, one)
    return list(by_text.values())[:n_best] or next(one for one in found if isinstance(one, NoCaption))


def model_dtype(precision: str, device: torch.device) -> torch.dtype:
    """As for an extractor, but bf16 on a GPU that has it: some language models overflow fp16."""
    prefers_bf16 = precision in ("auto", "fast") and device.type == "cuda" and computes_bf16(device)
    return torch.bfloat16 if prefers_bf16 else extraction_dtype(precision, device)


def _load_model(name: str, folder: Path, dtype: torch.dtype) -> Any:
    transformers.logging.disable_progress_bar()
    try:
        model, found = transformers.AutoModelForImageTextToText.from_pretrained(
            folder,
            dtype=dtype,
            trust_remote_code=False,
            use_safetensors=True,
            local_files_only=True,
            output_loading_info=True,
        )
    except MemoryError:
        raise
    except Exception as error:  # safetensors and each library for quantised weights have errors of their own
        raise InputError(f"{name}: its weights cannot be loaded ({first_line(error)}).") from None
    if lacking := sorted(found["missing_keys"]):  # which transformers would fill with random ones
        raise InputError(f"{name}: its checkpoint lacks {len(lacking):,} weights, such as {lacking[0]}. Get it again.")
    return model
