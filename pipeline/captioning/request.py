"""What is asked of every video of a library, and its key in the cache. No torch here."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.data.spans import Span
from reelcap.data.video.grid import Cutting, Scenes
from reelcap.pipeline.captioning.backends.model import Model
from reelcap.pipeline.captioning.speech.transcripts import Transcriber
from reelcap.pipeline.settings.keys import keyed
from reelcap.pipeline.settings.records import MOST_BEAMS, MachineSettings
from reelcap.pipeline.storage.folders import LIBRARY
from reelcap.pipeline.storage.readings import Reading
from reelcap.pipeline.storage.sealed import Redo, digest_of, require_among

VERSION = 1
"""Raised whenever the same model and settings would give other captions."""
RELEASED_SCENES_VERSION = 2
"""The `Scenes.version` of release 5643dad."""
SUBTITLE_SECONDS = 10.0
"""The length of the windows of subtitles for which neither scenes nor windows were asked."""
MIN_WINDOW_SECONDS = 0.5


@dataclass(frozen=True)
class CaptionRequest:
    model: Model
    cutting: Cutting = None
    n_best: int = 1
    category: str | None = None
    redo: bool = False
    remember: bool = True
    spans: Mapping[Path, tuple[Span, ...]] = field(default_factory=dict)
    """The spans of videos that are not cut as `cutting` says, by absolute path."""
    transcriber: Transcriber | None = None
    """What writes down the words spoken in each clip, if those are wanted."""

    @property
    def notes(self) -> list[str]:
        return self.model.notes + (self.transcriber.notes if self.transcriber else [])

    @property
    def tells_speech(self) -> bool:
        """Whether the back end is given a clip's words."""
        return bool(self.transcriber) and self.model.takes_speech

    def key_of(self, reading: Reading) -> str:
        """The key under which a video's captions are kept. Its sound counts only if it may reach the model."""
        may_hear = self.tells_speech or self.model.folder
        return reading.key if may_hear else reading.key_of_pictures

    @cached_property
    def key(self) -> str:
        """The digest of all that decides a video's captions, but for the video and its spans."""
        return digest_of(VERSION, *self.model.identity, *self._asked)[:24]

    @cached_property
    def folders(self) -> list[Path]:
        """The folders of the cache that may have its captions: that of its key, and any that a release filled."""
        library = self.model.cache / LIBRARY
        keys = [digest_of(VERSION, *identity, *self._asked)[:24] for identity in self.model.earlier_identities()]
        folders = [library / key for key in keys if (library / key).is_dir()]
        return list(dict.fromkeys([*folders, library / self.key]))

    @cached_property
    def as_released(self) -> "CaptionRequest | None":
        """The request with the shots and the speech of release 5643dad; None if its captions depend on neither."""
        released = replace(self, transcriber=self.transcriber.as_released if self.transcriber else None)
        if isinstance(self.cutting, Scenes):
            released = replace(released, cutting=replace(self.cutting, version=RELEASED_SCENES_VERSION))
        return released if released.key != self.key else None

    @cached_property
    def _asked(self) -> list[object]:
        """What its key covers besides the model."""
        settings = self.model.settings
        cutting = keyed(self.cutting, "scenes") if isinstance(self.cutting, Scenes) else self.cutting
        asked = keyed(settings.search, "search"), settings.words.max_words, cutting, self.n_best, self.category
        heard = [self.transcriber.key] if self.transcriber and self.tells_speech else []
        return [asked, *heard]

    @property
    def machine(self) -> MachineSettings:
        """The machine's settings, with the device to lock: the search's, or the extractors' if only they use a GPU."""
        machine = self.model.settings.machine
        if self.model.is_remote and not self.transcriber:  # a server may be the very program that has the GPU
            return replace(machine, device="cpu")
        if machine.device == "cpu" and self.model.folder:
            return replace(machine, device=self.model.settings.extract.device)
        return machine

    def cutting_of(self, video: Path) -> Cutting:
        return self.spans.get(video.absolute(), self.cutting)


def caption_request(
    model: Model,
    *,
    window_seconds: float | None = None,
    scenes: bool = False,
    for_subtitles: bool = False,
    n_best: int = 1,
    category: str | None = None,
    redo: Redo | None = None,
    remember: bool = True,
    speech: bool = False,
) -> CaptionRequest:
    """The request for the options of the command, the flow or the Python call. The model is not loaded for it."""
    require_among(redo, "extract", "predict")
    if not 1 <= n_best <= MOST_BEAMS:
        raise InputError(f"The number of captions must be from 1 to {MOST_BEAMS}, not {n_best}.")
    cutting: Cutting = SUBTITLE_SECONDS if for_subtitles else None
    if scenes and window_seconds is not None:
        raise InputError("Give --scenes or --window, not both. To divide long shots, --set scenes.max_seconds=N.")
    if scenes:
        cutting = Scenes(**asdict(model.settings.scenes))
    elif window_seconds is not None:
        if not MIN_WINDOW_SECONDS <= window_seconds < math.inf:
            raise InputError(f"A window of {window_seconds:g} s cannot be used. Give {MIN_WINDOW_SECONDS} s or more.")
        cutting = float(window_seconds)
    transcriber = Transcriber.of(model.settings, model.cache) if speech else None
    return CaptionRequest(model, cutting, n_best, category, bool(redo), remember, transcriber=transcriber)
