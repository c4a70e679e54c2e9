"""The back end of an image-text-to-text model of transformers, through its own processor and chat template."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from reelcap.models.sentences import first_sentence, main_clause
from reelcap.pipeline.captioning.backends.answers import THINK, caption_in, question, without_thoughts
from reelcap.pipeline.captioning.backends.backend import Backend, Candidate, NoCaption
from reelcap.pipeline.captioning.backends.cpu_tower import speed_up_tower
from reelcap.pipeline.devices.choice import choose_device, computes_bf16, extraction_dtype, name_device
from reelcap.pipeline.devices.overflow import OverflowGuard
from reelcap.pipeline.devices.resources import if_out_of_memory
from reelcap.pipeline.features.live import DecodedClip
from reelcap.pipeline.settings.backends import VlmSettings
from reelcap.pipeline.settings.records import MOST_BEAMS, Settings
from reelcap.pipeline.weights.errors import first_line
from reelcap.pipeline.weights.transformers_model import load_model
from reelcap.pipeline.weights.vlm import chat_inputs, load_processor

GPU_CLIPS, BF16_CLIPS, FP32_CLIPS = 32, 8, 4
"""In a batch. On a CPU, larger ones would gain little and leave long gaps between captions."""


class VlmBackend(Backend):
    most_candidates, short_side, chooses_frames = MOST_BEAMS, 512, True

    @if_out_of_memory("Loading the model", "give a smaller --model")
    def __init__(self, settings: Settings, folder: Path) -> None:
        self._asked: VlmSettings = settings.model_config
        self.frames, self._search, self._most_tokens = settings.steps, settings.search, int(settings.words.max_words)
        device = choose_device(settings.machine.device)
        dtype = model_dtype(settings.extract.precision, device)
        self._processor = load_processor(self._asked.checkpoint, folder)
        self._tokenizer = self._processor.tokenizer
        self._guard = OverflowGuard(self._asked.checkpoint, partial(self._load, folder, device), dtype)
        self._ends = set(self._model.generation_config.eos_token_id or ())
        marks = self._tokenizer.added_tokens_decoder.items()
        self._unwritten = {one for one, mark in marks if mark.special and "think>" not in mark.content}
        self.fewest_clips, self._batch = self.most_clips(1), 1
        name_device(f"Captioning with {self._asked.checkpoint}", device, dtype)

    @property
    def _model(self) -> Any:
        return self._guard.model

    def _load(self, folder: Path, device: torch.device, dtype: torch.dtype) -> Any:
        model = load_model(transformers.AutoModelForImageTextToText, self._asked.checkpoint, folder, dtype).to(device)
        published = model.generation_config
        ends = published.eos_token_id if isinstance(published.eos_token_id, list) else [published.eos_token_id]
        # In place of the publisher's, which may sample, or penalise the tokens with which a batch is padded.
        model.generation_config = transformers.GenerationConfig(
            eos_token_id=sorted({*ends, self._tokenizer.eos_token_id} - {None}) or None,
            pad_token_id=self._tokenizer.pad_token_id,
            bos_token_id=published.bos_token_id,
            decoder_start_token_id=published.decoder_start_token_id,
        )
        if device.type == "cpu":
            speed_up_tower(model)
        return model

    def most_clips(self, n_best: int) -> int:
        on_cpu = BF16_CLIPS if self._model.dtype == torch.bfloat16 else FP32_CLIPS
        return max(1, (on_cpu if self._model.device.type == "cpu" else GPU_CLIPS) // max(self._search.beam, n_best))

    def caption(self, clips: Sequence[DecodedClip], n_best: int) -> Iterator[list[Candidate] | NoCaption]:
        """The first batches are small, so that the first captions come soon."""
        while clips:
            batch, clips, self._batch = clips[: self._batch], clips[self._batch :], min(2 * self._batch, 1024)
            yield from (_best(found, n_best) for found in self._in_parts(batch, max(self._search.beam, n_best)))

    @torch.inference_mode()
    @if_out_of_memory("Captioning", "lower --frames")
    def _in_parts(self, clips: Sequence[DecodedClip], beam: int) -> list[list[Candidate | NoCaption]]:
        """A batch is halved if it is too large, or if the model refuses one of its clips."""
        try:
            return self._guard.run(lambda: self._generate(clips, beam))
        except torch.OutOfMemoryError:
            if len(clips) == 1:
                raise
        except ValueError as error:
            if len(clips) == 1:
                return [[NoCaption(f"the model cannot take its frames ({first_line(error)})")]]
        half = len(clips) // 2
        return self._in_parts(clips[:half], beam) + self._in_parts(clips[half:], beam)

    def _generate(self, clips: Sequence[DecodedClip], beam: int) -> list[list[Candidate | NoCaption]]:
        inputs = chat_inputs(
            self._processor, [(clip.frames, question(self._asked.prompt, clip.speech)) for clip in clips]
        )
        inputs = inputs.to(self._model.device, dtype=self._model.dtype)
        start = 1 if self._model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        self._opening = THINK * self._tokenizer.decode(inputs["input_ids"][0, -8:]).rstrip().endswith(THINK)
        chosen: list[Tensor] = []

        def look(ids: Tensor, scores: Tensor) -> Tensor:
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

    def _candidate(self, written: list[int], log_probabilities: list[float]) -> Candidate | NoCaption:
        ids = list(takewhile(lambda one: one not in self._ends and one != self._tokenizer.pad_token_id, written))
        has_ended = len(ids) < len(written) and written[len(ids)] in self._ends
        caption = caption_in(self._text(ids), not has_ended, self._asked.one_sentence)
        if isinstance(caption, NoCaption):
            return caption
        probability = math.exp(sum(log_probabilities[: len(ids) + has_ended]))
        words = [self._tokenizer.decode([one]).strip() for one in ids]
        text = main_clause(caption.text) if self._asked.main_clause and self._asked.one_sentence else caption.text
        return replace(caption, text=text, probability=probability, ids=tuple(ids), words=words)

    def _text(self, ids: list[int]) -> str:
        """With the thoughts that the template opened, and without half a character where the ids were cut."""
        text = self._tokenizer.decode([one for one in ids if one not in self._unwritten])
        return self._opening + text.rstrip("\N{REPLACEMENT CHARACTER}")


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
