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
class LibraryClip:
    """A whole video of a library, or a span of it."""

    video: VideoCaptions
    span: Span | None

    @property
    def key(self) -> str:
        """The key of its features in the store."""
        return store_key(self.video.key, self.span)


def clips_of(videos: Sequence[VideoCaptions], timed: bool) -> list[LibraryClip]:
    return [LibraryClip(video, part.span if timed else None) for video in videos for part in video.parts]


class Siglip:
    """Gives clips and texts vectors in one space. Its networks are loaded only when they are needed."""

    def __init__(self, settings: ExtractSettings, cache: Path) -> None:
        if settings.precision == "auto":
            settings = replace(settings, precision="fast")
        self._settings = settings
        self._cache = cache
        obtain_for_search(settings, cache)
        self.identity = identify(SEARCH_STREAM, settings, cache)
        for note in seeded_note([self.identity]):
            log.warning(note)
        self._text: SiglipText | None = None

    def of_clips(self, clips: Sequence[LibraryClip], update: Update = unshown) -> np.ndarray:
        """The mean direction of each clip's frames, or zeros if they cannot be had. Shape: (clips, width)."""
        store = Store(self._cache, self.identity)
        hold(store.folder)
        if lacking := [clip for clip in clips if clip.key not in store]:
            self._extract(lacking, update)
            store = Store(self._cache, self.identity)
        vectors = np.zeros((len(clips), store.width), np.float32)
        unseen: dict[str, None] = {}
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
        """A vector of length 1 for each text. Shape: (texts, width)."""
        if self._text is None:
            self._text = self._load_text_tower()
        return self._text(texts)

    def _extract(self, clips: Sequence[LibraryClip], update: Update) -> None:
        """Put the features of these clips into the store."""
        paths = {clip.key: clip.video.video for clip in clips}
        spans = {clip.key: clip.span for clip in clips if clip.span}
        planned = plan(paths, [SEARCH_STREAM], self._settings, self._cache, preferred=[self.identity], spans=spans)
        self.identity = planned.identities[SEARCH_STREAM]
        total = sum(len(group.videos) for group in planned.groups)
        done = 0
        if total:
            log.info(f"Extracting what {total:,} clips show, with SigLIP. This is done once.")

        def count() -> None:
            nonlocal done
            done += 1
            update(done, total, f"{done:,} of {total:,} clips")

        for group in merged(planned.groups, 1):
            extract_group(group, self._settings, self._cache, count)

    def _load_text_tower(self) -> SiglipText:
        from reelcap.extractors.hub.siglip_text import SiglipText
        from reelcap.pipeline.devices.choice import choose_device, extraction_dtype

        checkpoint = checkpoint_of(self.identity, self._settings, self._cache)
        device = choose_device(self._settings.device)
        assert checkpoint
        with as_input_errors():
            return SiglipText(checkpoint, device, extraction_dtype(self._settings.precision, device))


def _unit(vectors: np.ndarray) -> np.ndarray:
    """The vectors, scaled to a length of 1."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
