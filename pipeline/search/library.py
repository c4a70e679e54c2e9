"""A library in memory, which answers queries by what its clips show and by their words."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data.digests import state_of
from data.errors import InputError
from data.paths import listed
from pipeline.library.edits.corrections import RECORD, Corrections
from pipeline.library.index import INDEX, read_index
from pipeline.library.results import Captioned
from pipeline.library.tables import PAGE, TABLES
from pipeline.load_settings import split_override, values_of
from pipeline.output_folder import OutputFolder
from pipeline.progress import Update, unshown
from pipeline.search.vectors import Siglip, clips_of
from pipeline.search.words import EMPTY_WORDS, WordIndex, words_of
from pipeline.settings.extract import ExtractSettings
from pipeline.settings.keys import build

MAX_QUERY_CHARACTERS = 2000
WORDS_WEIGHT = 0.04
"""What a clip gains, beside the cosine of the pictures, if its caption or speech has all the words in any order."""
FITS, MAY_FIT = 0.05, 0.03
"""Nothing fits a query whose best score is below the first. Beside a hit, those above the second are given."""


class Hit(NamedTuple):
    part: Captioned
    score: float

    def row(self) -> dict[str, object]:
        start, end = (round(seconds, 3) for seconds in self.part.span)
        row = {"video": str(self.part.video), "start": start, "end": end, "caption": self.part.caption}
        return row | {"score": round(self.score, 4)} | ({"speech": self.part.speech} if self.part.speech else {})


class SearchableLibrary:
    def __init__(
        self,
        parts: Sequence[Captioned],
        places: Sequence[str],
        vectors: np.ndarray,
        of_texts: Callable[[Sequence[str]], np.ndarray],
    ) -> None:
        """`places` and `vectors` have a row for each of `parts`."""
        self._parts, self._vectors, self._of_texts = parts, vectors, of_texts
        self._places, self._stems = WordIndex(places), WordIndex(part.video.stem for part in parts)
        self._captions = WordIndex(part.caption for part in parts)
        self._speech = WordIndex(part.speech or "" for part in parts)
        self._is_corrected = np.array([bool(part.edit.caption) for part in parts])

    def search(self, query: str, top: int) -> list[Hit]:
        """A clip gains 1 if the query is word for word in its name, its speech or a person's caption of it.

        It gains another if the query is its whole name.
        """
        scores = np.zeros(len(self._parts))
        if self._vectors.size:
            scores += self._vectors @ self._of_texts([query])[0]
        if words := words_of(query):
            shares = np.maximum(self._captions.shares(words), self._speech.shares(words))
            scores = np.maximum(scores + WORDS_WEIGHT * shares, np.where(shares > 0.999, FITS, -1))
            typed = [row for row in self._captions.with_phrase(words) if self._is_corrected[row]]
            scores[[*self._places.with_phrase(words), *self._speech.with_phrase(words), *typed]] += bool(
                set(words) - EMPTY_WORDS
            )
            scores[self._stems.equal_to(words)] += 1
        if scores.max() < FITS:
            return []
        rows = np.flatnonzero(scores >= MAY_FIT)
        return [
            Hit(self._parts[row], float(scores[row])) for row in rows[np.argsort(-scores[rows], kind="stable")[:top]]
        ]


def search_settings(overrides: str | Sequence[str]) -> ExtractSettings:
    given = dict(map(split_override, listed(overrides)))
    if other := [key for key in given if not key.startswith("extract.")]:
        raise InputError(f"--set {other[0]}: a search allows changes only to the `extract` settings.")
    return build(values_of(given, "--set", Path.cwd()), "--set").extract


def search_library(
    folder: Path, queries: Sequence[str], top: int, settings: ExtractSettings, cache: Path, update: Update = unshown
) -> list[list[Hit]]:
    """The library stays in memory for the next call, until it changes."""
    if top < 1:
        raise InputError(f"--top must be 1 or more, not {top}.")
    if wrong := [query for query in queries if not 0 < len(query.strip()) <= MAX_QUERY_CHARACTERS]:
        raise InputError(f"A query must have 1 to {MAX_QUERY_CHARACTERS:,} characters, not {len(wrong[0].strip()):,}.")
    key = repr(
        (folder.absolute(), settings, cache, [state_of(folder / name) for name in (INDEX, RECORD, TABLES["csv"])])
    )
    if not (library := _loaded.get(key)):
        _loaded.clear()
        library = _loaded[key] = _load(folder, settings, cache, update)
    return [library.search(query, top) for query in queries]


_loaded: dict[str, SearchableLibrary] = {}


def _load(folder: Path, settings: ExtractSettings, cache: Path, update: Update) -> SearchableLibrary:
    """With the corrections of captions.csv, even those that no run has taken in yet."""
    if not (index := read_index(folder)):
        if (folder / PAGE).is_file():
            raise InputError(f"{folder}: has no list of its clips. Repeat the `reelcap caption` command that wrote it.")
        raise InputError(f"{folder}: not a library. Give a folder that `reelcap caption VIDEOS --out FOLDER` wrote.")
    corrections = Corrections(OutputFolder(folder, "search", False, ()), [video.video for video in index.videos])
    corrections.read_table()
    videos, siglip = list(map(corrections.apply, index.videos)), Siglip(settings, cache)
    parts = [part for video in videos for part in video.parts]
    places = [place for video, place in zip(videos, index.places, strict=True) for _ in video.parts]
    return SearchableLibrary(parts, places, siglip.of_clips(clips_of(videos, index.timed), update), siglip.of_texts)
