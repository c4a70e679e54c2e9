"""A query over a large library, and opening its page: python -m benchmarks.library [--clips N] [--page-clips N]

The clips are made up, with random vectors. The query's own vector comes from the real SigLIP.
"""

import argparse
import random
import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.pairs import seconds
from reelcap.data.video.filmstrips import filmstrip_jpeg
from reelcap.pipeline.captioning.backends.backend import Candidate
from reelcap.pipeline.captioning.results import Captioned
from reelcap.pipeline.library.page import library_page
from reelcap.pipeline.library.search.library import SearchableLibrary, search_settings
from reelcap.pipeline.library.search.vectors import Siglip
from reelcap.pipeline.storage.folders import cache_folder
from tests.support.browser import chromium_page

QUERIES = ["a dog in a pool", "w1", "w2 w30 w400", "the man is w7", "film 77"]
CLIPS_A_VIDEO = 10


def made_up(count):
    """Captions of 10 words and speech of 20, whose frequencies fall as those of real words do."""
    chance = random.Random(0)
    words = ["a", "the", "man", "is", *(f"w{number}" for number in range(20_000))]
    ranks = np.cumsum(1 / np.arange(1, len(words) + 1)).tolist()
    strip = filmstrip_jpeg([np.zeros((90, 160, 3), np.uint8)] * 6)

    def text(length):
        return " ".join(chance.choices(words, cum_weights=ranks, k=length))

    for number in range(count):
        video, shot = divmod(number, CLIPS_A_VIDEO)
        known = {"filmstrip": strip + number.to_bytes(4), "speech": text(20), "match": round(chance.random() / 5, 4)}
        yield Captioned(
            Path(f"videos/film {video}.mp4"), 4.12 * shot, 4.12 * (shot + 1), [Candidate(text(10))], **known
        )


def query_seconds(parts, siglip):
    width = siglip.of_texts(["warm"]).shape[1]
    vectors = np.random.default_rng(0).standard_normal((len(parts), width), np.float32) / np.float32(width**0.5)
    library = SearchableLibrary(parts, [part.video.name for part in parts], vectors, siglip.of_texts)
    return [seconds(lambda query=query: library.search(query, 5)) for query in QUERIES]


def page_seconds(parts, out):
    """Until the first cards and their pictures are there; and from then until the first search has been answered."""
    (page_file := out / "library.html").write_text(library_page(parts, {}, [], {"model": "nobody"}, out))
    opening = []
    searching = []
    with chromium_page() as page:
        for _ in range(5):
            page.goto("about:blank")
            opening.append(seconds(lambda: (page.goto(page_file.as_uri()), page.locator(".card").first.wait_for())))
            searching.append(seconds(lambda: page.fill("#search", "w30 man")))
    return page_file.stat().st_size, opening, searching


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=100_000)
    parser.add_argument("--page-clips", type=int, default=50_000)
    parser.add_argument("--cache", help="where the weights are, or are fetched to")
    parser.add_argument("--set", action="append", default=[], help="an `extract` setting")
    options = parser.parse_args()
    parts = list(made_up(options.clips))
    siglip = Siglip(search_settings(options.set), cache_folder(options.cache))

    def show(work, times):
        print(f"| {work} | {statistics.median(times):.2g} s | {max(times):.2g} s |", flush=True)

    print("| Work | Median | Slowest |\n|---|---|---|")
    show(f"A query over {len(parts):,} clips", query_seconds(parts, siglip))
    with tempfile.TemporaryDirectory() as out:
        size, opening, searching = page_seconds(parts[: options.page_clips], Path(out))
    show(f"Opening the page of {options.page_clips:,} clips, {size / 1e6:.0f} MB", opening)
    show("Its first search", searching)


if __name__ == "__main__":
    main()
