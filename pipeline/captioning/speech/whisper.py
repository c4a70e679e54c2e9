"""What Whisper hears in a video's utterances, as cues."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from reelcap.data.errors import InputError
from reelcap.data.spans import Cue
from reelcap.extractors.hub import cpu_attention
from reelcap.extractors.spec import SAMPLE_RATE_HZ
from reelcap.pipeline.captioning.speech.utterances import Utterance, load_detector, speech_probabilities, utterances
from reelcap.pipeline.devices.choice import choose_device, extraction_dtype, name_device
from reelcap.pipeline.devices.overflow import OverflowGuard
from reelcap.pipeline.devices.resources import if_out_of_memory
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.transformers_model import load_model

BATCH = 8
SURE_OF_LANGUAGE = 0.8
"""An utterance of whose language Whisper is less sure takes the one that the video has had most."""
TOKENS_A_SECOND, LOOP_RATIO = 20, 3
"""Nobody speaks more, and a text whose runs of letters come so many times each is a loop."""
_NOT_SPOKEN = re.compile(r"\[[^]]*]|\([^)]*\)|\*[^*]*\*|[♪♫]")
"""Such as [Music]."""


class Whisper:
    @if_out_of_memory("Loading Whisper", "set speech.checkpoint to a smaller one")
    def __init__(self, folder: Path, settings: Settings) -> None:
        name, self._device = settings.speech.checkpoint, choose_device(settings.machine.device)
        precision = settings.extract.precision
        dtype = extraction_dtype("fast" if precision == "auto" else precision, self._device)

        def load(dtype: torch.dtype) -> Any:
            model = load_model(transformers.WhisperForConditionalGeneration, name, folder, dtype).to(self._device)
            model.set_attn_implementation(cpu_attention.NAME)
            return model

        self._guard = OverflowGuard(name, load, dtype)
        self._processor = transformers.WhisperProcessor.from_pretrained(folder, local_files_only=True)
        self._languages: dict[str, int] = getattr(self._model.generation_config, "lang_to_id", None) or {}
        if wanted := settings.speech.language:
            if (mark := f"<|{wanted.lower()}|>") not in self._languages:
                raise InputError(f"speech.language: {name} has no {wanted!r}. Give a code such as de, or none.")
            self._languages = {mark: self._languages[mark]}
        self._detector = load_detector()
        name_device(f"Transcribing with {name}", self._device, dtype)

    @property
    def _model(self) -> Any:
        return self._guard.model

    def cues(self, sound: Iterable[np.ndarray]) -> Iterator[Cue]:
        """`sound` is a whole video's, in pieces."""
        spoken, votes = utterances(speech_probabilities(self._detector, sound)), torch.zeros(len(self._languages))
        while batch := list(islice(spoken, BATCH)):
            texts = self._guard.run(partial(self._texts, batch, votes))
            for one, text in zip(batch, texts, strict=True):
                if words := spoken_words(text):
                    yield round(one.start_seconds, 3), round(one.end_seconds, 3), words

    @torch.inference_mode()
    @if_out_of_memory("Transcribing", "set speech.checkpoint to a smaller one")
    def _texts(self, batch: Sequence[Utterance], votes: torch.Tensor) -> list[str]:
        """`votes` holds each language's seconds so far, and is added to."""
        sounds, seconds = [one.samples for one in batch], [len(one.samples) / SAMPLE_RATE_HZ for one in batch]
        mel = self._processor.feature_extractor(sounds, sampling_rate=SAMPLE_RATE_HZ, return_tensors="pt")
        heard, task = self._model.get_encoder()(mel.input_features.to(self._device, self._model.dtype)), {}
        if marks := list(self._languages):
            start = torch.full((len(batch), 1), self._model.generation_config.decoder_start_token_id)
            logits = self._model(encoder_outputs=heard, decoder_input_ids=start.to(self._device)).logits
            shares = logits[:, 0, list(self._languages.values())].float().softmax(dim=-1).cpu()
            votes += torch.tensor(seconds) @ shares
            chosen = [one.argmax() if one.max() >= SURE_OF_LANGUAGE else votes.argmax() for one in shares]
            task = {"language": [marks[place] for place in chosen], "task": "transcribe"}
        most = min(int(TOKENS_A_SECOND * max(seconds)) + 10, self._model.config.max_target_positions - 8)
        ids = self._model.generate(encoder_outputs=heard, max_new_tokens=most, **task)
        return self._processor.batch_decode(ids, skip_special_tokens=True)


def spoken_words(text: str) -> str:
    words = " ".join(_NOT_SPOKEN.sub(" ", text).split())
    runs = [words[at : at + 6] for at in range(len(words) - 5)]
    is_loop = len(runs) > max(LOOP_RATIO * len(set(runs)), 40)
    return words if re.search(r"\w", words) and not is_loop else ""
