"""SigLIP's vectors: those of clips, from the feature store, and those of texts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from reelcap.data.ids import counted_note
from reelcap.data.spans import Span
from reelcap.data.store.store import Store
from reelcap.pipeline.captioning.results import VideoCaptions
from reelcap.pipeline.features.groups import extract_group
from reelcap.pipeline.features.identity import checkpoint_of, identify
from reelcap.pipeline.features.plan import merged, plan, store_key
from reelcap.pipeline.log import log
from reelcap.pipeline.model_folder.card import seeded_note
from reelcap.pipeline.needs import SEARCH_STREAM, obtain_for_search
from reelcap.pipeline.progress import Update, unshown
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.storage.in_use import hold
from reelcap.pipeline.weights.errors import as_input_errors

if TYPE_CHECKING:
    from reelcap.extractors.hub.siglip_text import SiglipText


@dataclass(frozen=True)
class ClipOf:
    video: VideoCaptions
    span: Span | None

    @property
    def key(self) -> str:
        return store_key(self.video.key, self.span)


def clips_of(videos: Sequence[VideoCaptions], timed: bool) -> list[ClipOf]:
    return [ClipOf(video, part.span if timed else None) for video in videos for part in video.parts]


class Siglip:
    def __init__(self, settings: ExtractSettings, cache: Path) -> None:
        settings = replace(settings, precision="fast") if settings.precision == "auto" else settings
        self._settings, self._cache = settings, cache
        obtain_for_search(settings, cache)
        self.identity = identify(SEARCH_STREAM, settings, cache)
        for note in seeded_note([self.identity]):
            log.warning(note)
        self._text: SiglipText | None = None

    def of_clips(self, clips: Sequence[ClipOf], update: Update = unshown) -> np.ndarray:
        """(clips, width): the mean direction of each one's frames, or zeros if they cannot be had."""
        store = Store(self._cache, self.identity)
        hold(store.folder)
        if lacking := [clip for clip in clips if clip.key not in store]:
            self._extract(lacking, update)
            store = Store(self._cache, self.identity)
        vectors, unseen = np.zeros((len(clips), store.width), np.float32), dict[str, None]()
        for row, clip in enumerate(clips):
            if (key := clip.key) in store:
                vectors[row] = _unit(_unit(store.read(key)).sum(axis=0))
            else:
                unseen[str(clip.video.video)] = None
        advice = "Caption the library again."
        for note in counted_note("Videos that are gone, changed or damaged, and so are not seen", unseen, advice):
            log.warning(note)
        return vectors

    def of_texts(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, width), each of length 1."""
        self._text = self._text or self._load_text_tower()
        return self._text(texts)

    def _extract(self, clips: Sequence[ClipOf], update: Update) -> None:
        paths = {clip.key: clip.video.video for clip in clips}
        spans = {clip.key: clip.span for clip in clips if clip.span}
        planned = plan(paths, [SEARCH_STREAM], self._settings, self._cache, preferred=[self.identity], spans=spans)
        self.identity, done = planned.identities[SEARCH_STREAM], 0
        if total := sum(len(group.videos) for group in planned.groups):
            log.info(f"Extracting what {total:,} clips show, with SigLIP. This is done once.")

        def count() -> None:
            nonlocal done
            update(done := done + 1, total, f"{done:,} of {total:,} clips")

        for group in merged(planned.groups, 1):
            extract_group(group, self._settings, self._cache, count)

    def _load_text_tower(self) -> SiglipText:
        from reelcap.extractors.hub.siglip_text import SiglipText
        from reelcap.pipeline.devices.choice import choose_device, extraction_dtype

        checkpoint, device = (
            checkpoint_of(self.identity, self._settings, self._cache),
            choose_device(self._settings.device),
        )
        assert checkpoint
        with as_input_errors():
            return SiglipText(checkpoint, device, extraction_dtype(self._settings.precision, device))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
