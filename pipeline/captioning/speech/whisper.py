"""What Whisper hears in a video's utterances, as cues."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers.modeling_outputs import BaseModelOutput

from reelcap.data.errors import InputError
from reelcap.data.spans import Cue, Span
from reelcap.extractors.hub import cpu_attention
from reelcap.extractors.spec import SAMPLE_RATE_HZ
from reelcap.pipeline.captioning.speech.languages import (
    LIKELY,
    SURE,
    Spoken,
    believed_language,
    joined_by_label,
    language_of_stretch,
)
from reelcap.pipeline.captioning.speech.utterances import Utterance, load_detector, speech_probabilities, utterances
from reelcap.pipeline.captioning.speech.written import as_unfinished, is_loop, spoken_words
from reelcap.pipeline.devices.choice import choose_device, extraction_dtype, name_device
from reelcap.pipeline.devices.overflow import OverflowGuard
from reelcap.pipeline.devices.resources import if_out_of_memory
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.transformers_model import load_model

BATCH = 8
STATES_A_SECOND = 50
"""The rate of the encoder's output."""
STATES_A_PHRASE = 150
SHORTEST_DIVIDED_SECONDS = 2.0
"""A shorter utterance that Whisper does not finish is not heard again in two parts."""
WHOLE_TOKENS_A_SECOND = 15
"""Release 5643dad stopped Whisper at 20 tokens a second, so a text of its with fewer than this was not cut short."""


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

    def cues(self, sound: Iterable[np.ndarray], earlier: Sequence[Cue] = ()) -> Iterator[Cue]:
        """The cues of a whole video's sound, which comes in pieces.

        Those of an `earlier` release stay as they are, unless they may be cut short or in the wrong language.
        """
        whole_texts = {
            (start, end): text
            for start, end, text in earlier
            if len(self._processor.tokenizer.tokenize(text)) < WHOLE_TOKENS_A_SECOND * (end - start)
        }
        spoken = utterances(speech_probabilities(self._detector, sound))
        language_seconds = torch.zeros(len(self._languages))
        while batch := list(islice(spoken, BATCH)):
            cues = self._guard.run(partial(self._cues, batch, language_seconds, whole_texts))
            yield from sorted(cues, key=itemgetter(0))

    @torch.inference_mode()
    @if_out_of_memory("Transcribing", "set speech.checkpoint to a smaller one")
    def _cues(self, batch: Sequence[Utterance], language_seconds: torch.Tensor, known: Mapping[Span, str]) -> list[Cue]:
        """The cues of some utterances, in any order. `language_seconds` is the video's tally, and is added to."""
        states = self._encode(batch)
        cues = []
        wholes = {}  # by their places in the batch, since their states can be used
        left = []
        for place, (parts, is_as_released) in enumerate(self._in_languages(batch, states, language_seconds)):
            span = batch[place].cue_span
            if is_as_released and span in known:
                cues.append((*span, known[span]))
            elif len(parts) == 1:
                wholes[place] = parts[0]
            else:
                left += parts
        if wholes:
            heard, again = self._hear(list(wholes.values()), states[list(wholes)])
            cues += heard
            left += again
        while left:
            parts = left[:BATCH]
            heard, again = self._hear(parts, self._encode([part.utterance for part in parts]))
            cues += heard
            left = left[BATCH:] + again
        return cues

    def _encode(self, batch: Sequence[Utterance]) -> torch.Tensor:
        """The encoder's states for each utterance."""
        sounds = [utterance.samples for utterance in batch]
        mel = self._processor.feature_extractor(sounds, sampling_rate=SAMPLE_RATE_HZ, return_tensors="pt")
        return self._model.get_encoder()(mel.input_features.to(self._device, self._model.dtype)).last_hidden_state

    def _hear(self, batch: Sequence[Spoken], states: torch.Tensor) -> tuple[list[Cue], list[Spoken]]:
        """The cues of the utterances that Whisper finishes, and the two parts of each other, to be heard again.

        A part needs fewer tokens, and seldom leads Whisper into the same loop.
        """
        cues = []
        again = []
        for (utterance, language), (words, has_ended) in zip(batch, self._write(batch, states), strict=True):
            is_finished = has_ended and not is_loop(words, utterance.seconds)
            if not is_finished and utterance.seconds >= SHORTEST_DIVIDED_SECONDS:
                again += [Spoken(part, language) for part in utterance.divided()]
            elif words:
                cues.append((*utterance.cue_span, words if is_finished else as_unfinished(words)))
        return cues, again

    def _write(self, batch: Sequence[Spoken], states: torch.Tensor) -> list[tuple[str, bool]]:
        """Whisper's words for each encoded utterance, and whether it ended them before it ran out of positions."""
        seconds = [utterance.seconds for utterance, _ in batch]

        def words_of(ids: torch.Tensor) -> list[str]:
            return list(map(spoken_words, self._processor.batch_decode(ids, skip_special_tokens=True)))

        def are_loops(ids: torch.Tensor, scores: Any) -> torch.Tensor:
            return torch.tensor(list(map(is_loop, words_of(ids), seconds)), device=ids.device)

        tokens = list(self._languages)
        languages = [tokens[language] for _, language in batch if language is not None]
        ids = self._model.generate(
            encoder_outputs=BaseModelOutput(states),
            max_new_tokens=self._model.config.max_target_positions - 8,
            stopping_criteria=transformers.StoppingCriteriaList([are_loops]),
            force_unique_generate_call=True,  # or two time tokens in a row would have it seek in a sound that it lacks
            **({"language": languages, "task": "transcribe"} if languages else {}),
        )
        have_ended = torch.isin(ids.cpu(), torch.tensor(self._model.generation_config.eos_token_id)).any(dim=1)
        return list(zip(words_of(ids), have_ended.tolist(), strict=True))

    def _in_languages(
        self, batch: Sequence[Utterance], states: torch.Tensor, language_seconds: torch.Tensor
    ) -> Iterator[tuple[list[Spoken], bool]]:
        """Each encoded utterance's part in each language, and whether release 5643dad took it for the same.

        Where Whisper is unsure, the language is the video's commonest. For that, each utterance's length is added to
        `language_seconds`, shared out by the probabilities of the languages.
        """
        if len(self._languages) < 2:
            for utterance in batch:
                yield [Spoken(utterance, 0 if self._languages else None)], True
            return
        probabilities = self._language_probabilities(states)
        seconds = [len(utterance.samples) / SAMPLE_RATE_HZ for utterance in batch]
        language_seconds += torch.tensor(seconds) @ probabilities
        commonest = int(language_seconds.argmax())
        for utterance, own_states, row in zip(batch, states, probabilities, strict=True):
            parts = self._by_language(utterance, own_states, int(row.argmax()))
            if len(parts) > 1:
                yield parts, False
            else:
                language = believed_language(utterance, row, commonest)
                yield [Spoken(utterance, language)], bool(language == commonest or row.max() >= SURE)

    def _by_language(self, utterance: Utterance, states: torch.Tensor, main: int) -> list[Spoken]:
        """An encoded utterance's part in each language, where `main` is the likeliest for all of it.

        Each phrase is first judged from its share of the `states`, which costs little. Only the stretches that do not
        sound like `main` go through the encoder by themselves. If none does, the shares tell nothing, as is usual in
        the smallest models, and each phrase goes through it.
        """
        phrases = utterance.phrases()
        if len(phrases) == 1:
            return [Spoken(utterance, main)]
        seconds = np.array([(phrase.start_seconds, phrase.end_seconds) for phrase in phrases])
        starts, stops = ((seconds - utterance.sound_start_seconds) * STATES_A_SECOND).T
        places = np.linspace(starts, stops, STATES_A_PHRASE, endpoint=False, dtype=int, axis=1)
        are_main = self._language_probabilities(states[torch.from_numpy(places)])[:, main] >= LIKELY
        if are_main.any():
            languages = {
                stretch: main if is_main else language_of_stretch(stretch, self._judged_alone(stretch), main)
                for stretch, is_main in joined_by_label(utterance, phrases, are_main.tolist()).items()
            }
        else:
            languages = {phrase: believed_language(phrase, self._judged_alone(phrase), main) for phrase in phrases}
        parts = joined_by_label(utterance, list(languages), list(languages.values()))
        return [Spoken(part, language) for part, language in parts.items()]

    def _judged_alone(self, utterance: Utterance) -> torch.Tensor:
        """The probability of each language in an utterance, from a pass of the encoder over it alone."""
        return self._language_probabilities(self._encode([utterance]))[0]

    def _language_probabilities(self, states: torch.Tensor) -> torch.Tensor:
        """For each row of the encoder's states, the probability of each language."""
        start = torch.full((len(states), 1), self._model.generation_config.decoder_start_token_id)
        logits = self._model(encoder_outputs=(states,), decoder_input_ids=start.to(self._device)).logits
        return logits[:, 0, list(self._languages.values())].float().softmax(dim=-1).cpu()
