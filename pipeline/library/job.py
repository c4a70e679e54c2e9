"""What is asked of every video of a library, and its key in the cache. No torch here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from data.changes import CHANGED
from data.errors import InputError
from data.video.grid import Cutting
from extractors.registry import spec
from pipeline.cache.redo import Redo, require_among
from pipeline.cache.sealed import digest_of
from pipeline.captioning.card import ModelCard
from pipeline.captioning.options import cutting_of, require_n_best
from pipeline.downloads import require_for_captioning
from pipeline.runs.model_settings import model_and_settings
from pipeline.settings.records import MachineSettings, Settings
from pipeline.stages import captioner_code, saved_model
from pipeline.weights.pretrained import find_pretrained, pretrained_of

VERSION = 1
"""Raised whenever the same model and settings would give other captions."""
WINDOW_SECONDS = 10.0
"""Of subtitles for which neither scenes nor windows were asked."""


@dataclass(frozen=True)
class CaptionJob:
    key: str
    """The digest of all that decides a video's captions, but for the video."""
    model: Path | None
    settings: Settings = field(repr=False)
    cache: Path
    cutting: Cutting
    n_best: int
    category: str | None
    redo: bool
    notes: list[str]

    @property
    def machine(self) -> MachineSettings:
        """Its device is the one whose GPU is locked: the search's, or the extractors' if only they take one."""
        machine = self.settings.machine
        return replace(machine, device=self.settings.extract.device) if machine.device == "cpu" else machine


def caption_job(
    run: str | Path | None,
    cache: Path,
    *,
    overrides: Sequence[str] = (),
    prompt: str | None = None,
    window_seconds: float | None = None,
    scenes: bool = False,
    for_subtitles: bool = False,
    n_best: int = 1,
    category: str | None = None,
    redo: Redo | None = None,
) -> CaptionJob:
    require_among(redo, "extract", "predict")
    require_n_best(n_best)
    model, settings = model_and_settings(run, overrides, prompt)
    if for_subtitles and window_seconds is None and not scenes:
        window_seconds = WINDOW_SECONDS
    cutting = cutting_of(window_seconds, scenes, settings)
    if pretrained_of(settings) and not find_pretrained(settings, cache):
        require_for_captioning(model, settings, cache)
    notes = ModelCard.load(model).notes if model else []
    job = CaptionJob("", model, settings, cache, cutting, n_best, category, bool(redo), notes)
    return replace(job, key=_key(job))


def require_same_model(job: CaptionJob) -> None:
    """For when the model is loaded, which may be long after the key was made."""
    if _key(job) != job.key:
        raise InputError(f"{job.model or f'The pretrained {job.settings.model}'}: {CHANGED}.")


def _key(job: CaptionJob) -> str:
    model, settings, cache = job.model, job.settings, job.cache
    # A saved model's digest covers the versions of its extractors.
    versions = {name: spec(name).version for name in ([] if model else settings.extractors)}
    return digest_of(
        VERSION,
        saved_model(model, cache).digest if model else (settings.model_config, settings.steps),
        captioner_code(settings, cache),
        sorted(plugin.digest for plugin in settings.plugins),
        (settings.search, settings.words.max_words, job.cutting, job.n_best, job.category),
        *([name, version] for name, version in versions.items() if version != 1),
    )[:24]
