"""Each video's cues of speech, remembered by its content."""

import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from reelcap.data.checksums import RECORD_ERRORS, read_record, write_if_possible
from reelcap.data.digests import file_digests
from reelcap.data.errors import InputError
from reelcap.data.ids import counted_note
from reelcap.data.spans import Cue
from reelcap.data.video.decoders import decode_all
from reelcap.data.video.messages import DecodeRequest, Failed, Listening, Samples
from reelcap.extractors.spec import SAMPLE_RATE_HZ
from reelcap.pipeline.captioning.speech.written import UNFINISHED
from reelcap.pipeline.log import log
from reelcap.pipeline.settings.keys import keyed
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.storage.folders import LIBRARY
from reelcap.pipeline.storage.readings import Reading
from reelcap.pipeline.storage.sealed import digest_of
from reelcap.pipeline.weights.transformers_model import seeded_model_note, transformers_files
from reelcap.pipeline.weights.whisper import obtain_whisper

if TYPE_CHECKING:
    from reelcap.pipeline.captioning.speech.whisper import Whisper

FORMAT = 1
VERSION = 2
"""Part of the key of the records. It is raised whenever a model would hear other words."""
RELEASED_VERSION = 1
"""That of release 5643dad, whose cues are checked and mostly kept."""
_SECONDS_BETWEEN_NOTICES = 600
_loaded: dict[str, "Whisper"] = {}
_listening = threading.Lock()


@dataclass(frozen=True)
class Transcriber:
    """Gives a video's cues of speech: those that the cache remembers, or else those that Whisper hears."""

    settings: Settings = field(repr=False)
    cache: Path
    identity: tuple[object, ...] = field(repr=False)
    """All that decides which words are heard, but for the video and the version."""
    notes: list[str]
    version: int = VERSION

    @classmethod
    def of(cls, settings: Settings, cache: Path) -> "Transcriber":
        """The transcriber of these settings. Whisper is downloaded now if need be, and loaded when a video needs it."""
        if not find_spec("silero_vad"):
            raise InputError("--speech needs silero-vad. Install Reelcap's `encoders` extra again.")
        folder = obtain_whisper(settings.speech.checkpoint, cache)
        weights = list(file_digests(transformers_files(folder), cache).values())
        table = keyed(settings.speech, "speech")
        del table["checkpoint"], table["in_prompt"]  # the weights stand for one, and the other changes no word
        language = table.pop("language")
        identity = weights, language, *table.items()
        return cls(settings, cache, identity, seeded_model_note(settings.speech.checkpoint, folder))

    @property
    def key(self) -> str:
        """The digest of all that decides which words are heard, but for the video."""
        return digest_of(self.version, "speech", *self.identity)[:24]

    @property
    def as_released(self) -> "Transcriber":
        """The transcriber that recalls what release 5643dad heard."""
        return replace(self, version=RELEASED_VERSION)

    def recall(self, reading: Reading) -> list[Cue] | None:
        """The remembered cues of a video; None if it has no record, or a damaged one."""
        with suppress(OSError, *RECORD_ERRORS):
            return [(start, end, text) for start, end, text in read_record(self._record(reading), FORMAT)["cues"]]
        return None

    def transcribe(self, video: Path, reading: Reading | None, redo: bool) -> tuple[list[Cue], str]:
        """The cues that Whisper hears in a video, and why the rest cannot be heard if the video is damaged.

        With a `reading`, the cues of a video that was heard to its end are remembered.
        Unless `redo` is set, those that the last release heard rightly are not written anew.
        """
        faults: list[str] = []

        def sound() -> Iterator[np.ndarray]:
            listening = Listening(SAMPLE_RATE_HZ, whole=True, from_zero=True, for_speech=True)
            request = DecodeRequest(video.absolute(), (), listening, None, reading.file if reading else None)
            with closing(decode_all([request], 1, self.settings.extract.stall_seconds)) as messages:
                for _, message in filter(None, messages):
                    if isinstance(message, Samples):
                        yield message.samples
                    elif isinstance(message, Failed):
                        faults.append(message.reason)

        earlier = self.as_released.recall(reading) if reading and not redo else None
        cues: list[Cue] = []
        with _listening:
            for start_seconds, end_seconds, words in self._whisper().cues(sound(), earlier or ()):
                if cues and end_seconds // _SECONDS_BETWEEN_NOTICES > cues[-1][1] // _SECONDS_BETWEEN_NOTICES:
                    log.info(f"{video}: {end_seconds // 60:.0f} minutes are transcribed.")
                cues.append((start_seconds, end_seconds, words))
        unfinished = [f"{start_seconds:.1f} s" for start_seconds, _, words in cues if words.endswith(UNFINISHED)]
        for note in counted_note(f"{video}: utterances that Whisper could not finish, marked {UNFINISHED}", unfinished):
            log.warning(note)
        if reading and not faults:
            write_if_possible(self._record(reading), {"version": FORMAT, "cues": cues})
        return cues, "".join(faults)

    def _whisper(self) -> "Whisper":
        """The loaded model. A process keeps its last one, for the next video."""
        from reelcap.pipeline.captioning.speech.whisper import Whisper

        key = repr((self.key, self.settings.machine.device))
        if key not in _loaded:
            forget_whisper()
            _loaded[key] = Whisper(obtain_whisper(self.settings.speech.checkpoint, self.cache), self.settings)
        return _loaded[key]

    def _record(self, reading: Reading) -> Path:
        return self.cache / LIBRARY / self.key / f"{reading.key}.json"


def forget_whisper() -> None:
    """Free the Whisper model that this process keeps loaded."""
    _loaded.clear()
