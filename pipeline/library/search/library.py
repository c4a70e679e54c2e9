"""A library in memory, which answers queries by what its clips show and by their words."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reelcap.data.digests import state_of
from reelcap.data.errors import InputError
from reelcap.data.paths import listed
from reelcap.pipeline.captioning.results import Captioned
from reelcap.pipeline.library.edits.corrections import Corrections
from reelcap.pipeline.library.formats import HISTORY, PAGE, TABLE
from reelcap.pipeline.library.opening import read_library
from reelcap.pipeline.library.record import RECORD
from reelcap.pipeline.library.search.vectors import Siglip, clips_of
from reelcap.pipeline.library.search.words import STOP_WORDS, WordIndex, words_of
from reelcap.pipeline.progress import Update, unshown
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.keys import build
from reelcap.pipeline.settings.loading import split_override, values_of
from reelcap.pipeline.storage.output_folder import OutputFolder

MAX_QUERY_CHARACTERS = 2000
WORDS_WEIGHT = 0.04
"""What a clip gains, beside the cosine of the pictures, if its caption, speech or own cells have all the words."""
FITS = 0.05
"""Nothing fits a query whose best score is below this."""
MAY_FIT = 0.03
"""If something fits, the clips that score at least this are given too."""


class Hit(NamedTuple):
    part: Captioned
    score: float

    def row(self) -> dict[str, object]:
        """The hit as `search --json` prints it."""
        start, end = (round(seconds, 3) for seconds in self.part.span)
        row: dict[str, object] = {
            "video": str(self.part.video),
            "start": start,
            "end": end,
            "caption": self.part.caption,
            "score": round(self.score, 4),
        }
        if self.part.speech:
            row["speech"] = self.part.speech
        if self.part.own_cells:
            row["columns"] = self.part.own_cells
        return row


class SearchableLibrary:
    def __init__(
        self,
        parts: Sequence[Captioned],
        places: Sequence[str],
        vectors: np.ndarray,
        of_texts: Callable[[Sequence[str]], np.ndarray],
    ) -> None:
        """Index the clips. Each has its video's path in `places` and a row of `vectors`. `of_texts` encodes queries."""
        self._parts = parts
        self._vectors = vectors
        self._of_texts = of_texts
        self._places = WordIndex(places)
        self._stems = WordIndex(part.video.stem for part in parts)
        self._captions = WordIndex(part.caption for part in parts)
        self._speech = WordIndex(part.speech or "" for part in parts)
        self._own_cells = WordIndex(" ".join(part.own_cells.values()) for part in parts)
        self._is_corrected = np.array(["caption" in part.edits for part in parts])

    def search(self, query: str, top: int) -> list[Hit]:
        """The `top` clips whose pictures and words fit the query best, or none if nothing fits."""
        scores = np.zeros(len(self._parts))
        if self._vectors.size:
            scores += self._vectors @ self._of_texts([query])[0]
        if words := words_of(query):
            scores = self._with_words(scores, words)
        if scores.max() < FITS:
            return []
        rows = np.flatnonzero(scores >= MAY_FIT)
        best_first = rows[np.argsort(-scores[rows], kind="stable")]
        return [Hit(self._parts[row], float(scores[row])) for row in best_first[:top]]

    def _with_words(self, scores: np.ndarray, words: Sequence[str]) -> np.ndarray:
        """The pictures' scores, raised for the clips that have the query's words. A clip that has them all fits.

        A clip gains 1 if the query is word for word in its path, its speech or what a person wrote of it, and another
        if the query is its whole name.
        """
        shares = np.max([index.shares(words) for index in (self._captions, self._speech, self._own_cells)], axis=0)
        scores = np.maximum(scores + WORDS_WEIGHT * shares, np.where(shares > 0.999, FITS, -1))
        if set(words) - STOP_WORDS:
            rows = [row for row in self._captions.with_phrase(words) if self._is_corrected[row]]
            for index in (self._own_cells, self._places, self._speech):
                rows += index.with_phrase(words)
            scores[rows] += 1  # once, even for a row that is there twice
        scores[self._stems.equal_to(words)] += 1
        return scores


def search_settings(overrides: str | Sequence[str]) -> ExtractSettings:
    """The settings of a search, from its `--set` options."""
    changes = dict(map(split_override, listed(overrides)))
    if other := [key for key in changes if not key.startswith("extract.")]:
        raise InputError(f"--set {other[0]}: a search allows changes only to the `extract` settings.")
    return build(values_of(changes, "--set", Path.cwd()), "--set").extract


def search_library(
    folder: Path, queries: Sequence[str], top: int, settings: ExtractSettings, cache: Path, update: Update = unshown
) -> list[list[Hit]]:
    """The hits for each query in the library in `folder`, which stays in memory until its files change."""
    if top < 1:
        raise InputError(f"--top must be 1 or more, not {top}.")
    if wrong := [query for query in queries if not 0 < len(query.strip()) <= MAX_QUERY_CHARACTERS]:
        raise InputError(f"A query must have 1 to {MAX_QUERY_CHARACTERS:,} characters, not {len(wrong[0].strip()):,}.")
    states = [state_of(folder / name) for name in (RECORD, HISTORY, TABLE)]
    key = repr((folder.absolute(), settings, cache, states))
    if not (library := _loaded.get(key)):
        _loaded.clear()
        library = _loaded[key] = _load(folder, settings, cache, update)
    return [library.search(query, top) for query in queries]


_loaded: dict[str, SearchableLibrary] = {}


def _load(folder: Path, settings: ExtractSettings, cache: Path, update: Update) -> SearchableLibrary:
    """The library in `folder` with its corrections, even those that no run has taken in yet."""
    guard = OutputFolder(folder, "search", overwrite=False, may_replace=())
    record, history = read_library(guard)
    if not record.listed:
        if (folder / PAGE).is_file():
            raise InputError(f"{folder}: has no list of its clips. Repeat the `reelcap caption` command that wrote it.")
        raise InputError(f"{folder}: not a library. Give a folder that `reelcap caption VIDEOS --out FOLDER` wrote.")
    corrections = Corrections(guard, record, history, writes_table=False)
    corrections.read_table()
    videos = list(map(corrections.apply, record.captioned()))
    parts = [part for video in videos for part in video.parts]
    places = [known.place for known in record.listed for _ in known.clips]
    siglip = Siglip(settings, cache)
    return SearchableLibrary(parts, places, siglip.of_clips(clips_of(videos, record.timed), update), siglip.of_texts)
