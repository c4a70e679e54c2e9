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
TOKENS_A_SECOND = 20
"""Nobody speaks faster, so Whisper is stopped there."""
LOOP_RATIO = 3
"""A text whose runs of letters come more than this many times each is a loop."""
_NOT_SPOKEN = re.compile(r"\[[^]]*]|\([^)]*\)|\*[^*]*\*|[♪♫]")
"""Whisper's notes on sounds, such as [Music]."""


class Whisper:
    """A loaded Whisper model, with the detector that chooses what it hears."""

    @if_out_of_memory("Loading Whisper", "set speech.checkpoint to a smaller one")
    def __init__(self, folder: Path, settings: Settings) -> None:
        name = settings.speech.checkpoint
        self._device = choose_device(settings.machine.device)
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
            token = f"<|{wanted.lower()}|>"
            if token not in self._languages:
                raise InputError(f"speech.language: {name} has no {wanted!r}. Give a code such as de, or none.")
            self._languages = {token: self._languages[token]}
        self._detector = load_detector()
        name_device(f"Transcribing with {name}", self._device, dtype)

    @property
    def _model(self) -> Any:
        return self._guard.model

    def cues(self, sound: Iterable[np.ndarray]) -> Iterator[Cue]:
        """The cues of a whole video's sound, which comes in pieces."""
        spoken = utterances(speech_probabilities(self._detector, sound))
        language_seconds = torch.zeros(len(self._languages))
        while batch := list(islice(spoken, BATCH)):
            texts = self._guard.run(partial(self._texts, batch, language_seconds))
            for utterance, text in zip(batch, texts, strict=True):
                if words := spoken_words(text):
                    yield round(utterance.start_seconds, 3), round(utterance.end_seconds, 3), words

    @torch.inference_mode()
    @if_out_of_memory("Transcribing", "set speech.checkpoint to a smaller one")
    def _texts(self, batch: Sequence[Utterance], language_seconds: torch.Tensor) -> list[str]:
        """What Whisper writes for each utterance. `language_seconds` is the video's tally so far, and is added to."""
        sounds = [utterance.samples for utterance in batch]
        seconds = [len(samples) / SAMPLE_RATE_HZ for samples in sounds]
        mel = self._processor.feature_extractor(sounds, sampling_rate=SAMPLE_RATE_HZ, return_tensors="pt")
        encoded = self._model.get_encoder()(mel.input_features.to(self._device, self._model.dtype))
        task = {}
        if self._languages:  # which a model for English alone has none of
            task = {"language": self._spoken_languages(encoded, seconds, language_seconds), "task": "transcribe"}
        most_tokens = min(int(TOKENS_A_SECOND * max(seconds)) + 10, self._model.config.max_target_positions - 8)
        ids = self._model.generate(encoder_outputs=encoded, max_new_tokens=most_tokens, **task)
        return self._processor.batch_decode(ids, skip_special_tokens=True)

    def _spoken_languages(self, encoded: Any, seconds: list[float], language_seconds: torch.Tensor) -> list[str]:
        """The token of each encoded utterance's language. Where Whisper is unsure, it is the video's commonest.

        Each utterance's `seconds` are added to `language_seconds`, shared out by the probabilities of the languages.
        """
        start = torch.full((len(seconds), 1), self._model.generation_config.decoder_start_token_id)
        logits = self._model(encoder_outputs=encoded, decoder_input_ids=start.to(self._device)).logits
        probabilities = logits[:, 0, list(self._languages.values())].float().softmax(dim=-1).cpu()
        language_seconds += torch.tensor(seconds) @ probabilities
        commonest = language_seconds.argmax()
        tokens = list(self._languages)
        return [tokens[row.argmax() if row.max() >= SURE_OF_LANGUAGE else commonest] for row in probabilities]


def spoken_words(text: str) -> str:
    """Whisper's text without its notes on sounds; empty if no word is left, or if it has got into a loop."""
    words = " ".join(_NOT_SPOKEN.sub(" ", text).split())
    runs = [words[start : start + 6] for start in range(len(words) - 5)]
    is_loop = len(runs) > max(LOOP_RATIO * len(set(runs)), 40)
    return words if re.search(r"\w", words) and not is_loop else ""
