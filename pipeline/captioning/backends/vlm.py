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

from reelcap.models.sentences import main_clause
from reelcap.pipeline.captioning.backends.answer_markup import THINK, marks_thoughts
from reelcap.pipeline.captioning.backends.answers import caption_in, is_past_first_sentence, question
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

# The clips in a batch. On a CPU, larger batches would gain little and leave long gaps between captions.
GPU_CLIPS = 32
BF16_CPU_CLIPS = 8
FP32_CPU_CLIPS = 4


class VlmBackend(Backend):
    """Asks a vision-language model about each clip's key frames, in batches."""

    most_candidates = MOST_BEAMS
    short_side = 512
    chooses_frames = True

    @if_out_of_memory("Loading the model", "give a smaller --model")
    def __init__(self, settings: Settings, folder: Path) -> None:
        self.frames = settings.steps
        self._settings: VlmSettings = settings.model_config
        self._search = settings.search
        self._most_tokens = int(settings.words.max_words)
        name = self._settings.checkpoint
        device = choose_device(settings.machine.device)
        dtype = model_dtype(settings.extract.precision, device)
        self._processor = load_processor(name, folder)
        self._tokenizer = self._processor.tokenizer
        self._guard = OverflowGuard(name, partial(self._load, folder, device), dtype)
        self._end_ids = set(self._model.generation_config.eos_token_id or ())
        # The tokens around thoughts stay in the text, so that the thoughts can be cut out of it.
        self._unwritten_ids = {
            token_id
            for token_id, token in self._tokenizer.added_tokens_decoder.items()
            if token.special and not marks_thoughts(token.content)
        }
        self._next_batch_size = 1
        self.fewest_clips = self.most_clips(1)
        name_device(f"Captioning with {name}", device, dtype)

    @property
    def _model(self) -> Any:
        return self._guard.model

    def _load(self, folder: Path, device: torch.device, dtype: torch.dtype) -> Any:
        """The model on `device`, set to generate without sampling."""
        model = load_model(transformers.AutoModelForImageTextToText, self._settings.checkpoint, folder, dtype)
        model = model.to(device)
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
        """The size of a full batch on the model's device, in which each clip has a beam of captions."""
        if self._model.device.type != "cpu":
            captions = GPU_CLIPS
        elif self._model.dtype == torch.bfloat16:
            captions = BF16_CPU_CLIPS
        else:
            captions = FP32_CPU_CLIPS
        return max(1, captions // max(self._search.beam, n_best))

    def caption(self, clips: Sequence[DecodedClip], n_best: int) -> Iterator[list[Candidate] | NoCaption]:
        """Each clip's best captions. Batches start at one clip and double, so that the first captions come soon."""
        while clips:
            batch = clips[: self._next_batch_size]
            clips = clips[self._next_batch_size :]
            self._next_batch_size = min(2 * self._next_batch_size, 1024)
            for answers in self._generate_in_parts(batch, max(self._search.beam, n_best)):
                yield _best(answers, n_best)

    @torch.inference_mode()
    @if_out_of_memory("Captioning", "lower --frames")
    def _generate_in_parts(self, clips: Sequence[DecodedClip], beam: int) -> list[list[Candidate | NoCaption]]:
        """Each clip's beam of answers. A batch is halved if it is too large, or if the model refuses a clip of it."""
        try:
            return self._guard.run(lambda: self._generate(clips, beam))
        except torch.OutOfMemoryError:
            if len(clips) == 1:
                raise
        except ValueError as error:
            if len(clips) == 1:
                return [[NoCaption(f"the model cannot take its frames ({first_line(error)})")]]
        half = len(clips) // 2
        return self._generate_in_parts(clips[:half], beam) + self._generate_in_parts(clips[half:], beam)

    def _generate(self, clips: Sequence[DecodedClip], beam: int) -> list[list[Candidate | NoCaption]]:
        """Each clip's beam of answers, from one call of the model."""
        questions = [(clip.frames, question(self._settings.prompt, clip.speech)) for clip in clips]
        inputs = chat_inputs(self._processor, questions).to(self._model.device, dtype=self._model.dtype)
        end_of_prompt = self._tokenizer.decode(inputs["input_ids"][0, -8:])
        opening = THINK if end_of_prompt.rstrip().endswith(THINK) else ""  # a template may open the thoughts itself
        written, log_probabilities = self._write(inputs, beam, opening)
        answers = list(map(partial(self._candidate, opening), written.tolist(), log_probabilities.tolist()))
        return [answers[first : first + beam] for first in range(0, len(answers), beam)]

    def _write(self, inputs: Any, beam: int, opening: str) -> tuple[Tensor, Tensor]:
        """The ids that the model writes after each prompt, and their log-probabilities. Both: (clips * beam, ids)."""
        start = 1 if self._model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        greedy_log_probabilities: list[Tensor] = []

        def process_scores(ids: Tensor, scores: Tensor) -> Tensor:
            """Rule out repeats within the answer, which may well repeat the prompt, and note the likeliest's score."""
            if self._search.no_repeat:
                scores = transformers.NoRepeatNGramLogitsProcessor(self._search.no_repeat)(ids[:, start:], scores)
            greedy_log_probabilities.append(scores.log_softmax(dim=-1).amax(dim=-1))
            return scores

        def has_caption(ids: Tensor, scores: Tensor) -> Tensor:
            texts = [self._text(opening, row) for row in ids[:, start:].tolist()]
            are_done = [is_past_first_sentence(text, self._settings.is_chatty) for text in texts]
            return torch.tensor(are_done, device=ids.device)

        beam_options = {}
        if beam > 1:
            beam_options = {
                "num_beams": beam,
                "num_return_sequences": beam,
                "length_penalty": self._search.length_penalty,
                "output_scores": True,
            }
        stops_early = self._settings.one_sentence and beam == 1
        output = self._model.generate(
            **inputs,
            **beam_options,
            max_new_tokens=self._most_tokens,
            logits_processor=[process_scores],
            stopping_criteria=[has_caption] if stops_early else [],
            return_dict_in_generate=True,
            use_cache=True,
        )
        written = output.sequences[:, start:]
        if beam > 1:
            return written, self._model.compute_transition_scores(output.sequences, output.scores, output.beam_indices)
        return written, torch.stack(greedy_log_probabilities, dim=1)

    def _candidate(self, opening: str, written: list[int], log_probabilities: list[float]) -> Candidate | NoCaption:
        """The caption in one row of ids that the model wrote, with its probability; or why there is none."""
        ends_and_padding = self._end_ids | {self._tokenizer.pad_token_id}
        ids = list(takewhile(lambda token_id: token_id not in ends_and_padding, written))
        has_ended = len(ids) < len(written) and written[len(ids)] in self._end_ids
        answer = self._text(opening, ids)
        caption = caption_in(answer, not has_ended, self._settings.one_sentence, self._settings.is_chatty)
        if isinstance(caption, NoCaption):
            return caption
        length_with_end = len(ids) + 1 if has_ended else len(ids)
        probability = math.exp(sum(log_probabilities[:length_with_end]))
        words = [self._tokenizer.decode([token_id]).strip() for token_id in ids]
        text = caption.text
        if self._settings.main_clause and self._settings.one_sentence:
            text = main_clause(text)
        return replace(caption, text=text, probability=probability, ids=tuple(ids), words=words)

    def _text(self, opening: str, ids: list[int]) -> str:
        """The text of an answer's ids after the template's `opening`, without half a character where they were cut."""
        text = self._tokenizer.decode([token_id for token_id in ids if token_id not in self._unwritten_ids])
        return opening + text.rstrip("\N{REPLACEMENT CHARACTER}")


def _best(answers: Sequence[Candidate | NoCaption], n_best: int) -> list[Candidate] | NoCaption:
    """The first `n_best` different captions among a clip's answers; or, if there is none, the first reason why."""
    by_text: dict[str, Candidate] = {}
    for answer in answers:
        if isinstance(answer, Candidate):
            by_text.setdefault(answer.text, answer)
    if by_text:
        return list(by_text.values())[:n_best]
    return next(answer for answer in answers if isinstance(answer, NoCaption))


def model_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The type in which the model runs: an extractor's, but bf16 on a GPU that has it, since some overflow fp16."""
    prefers_bf16 = precision in ("auto", "fast") and device.type == "cuda" and computes_bf16(device)
    return torch.bfloat16 if prefers_bf16 else extraction_dtype(precision, device)
