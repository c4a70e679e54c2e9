"""library.html, from disk, in a real browser."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from data.video.filmstrips import filmstrip_jpeg
from pipeline.backends.backend import Candidate
from pipeline.library.page import MOST_PICTURES_INSIDE, PICTURES, library_page
from pipeline.library.results import Captioned, Edit
from tests.support.browser import chromium_page
from tests.support.library import film

pytestmark = pytest.mark.usefixtures("library")


def clip(video, start, caption, level=0, **more):
    strip = filmstrip_jpeg([np.full((8, 8, 3), level, np.uint8)])
    return Captioned(Path(video), start, start + 2, [Candidate(caption)], filmstrip=strip, **more)


def write(parts):
    (out := Path("out")).mkdir(exist_ok=True)
    (out / "library.html").write_text(library_page(parts, {}, [], {"model": "seer"}, out))
    return (out / "library.html").absolute().as_uri()


def test_clips_are_found_sorted_marked_and_played():
    from playwright.sync_api import expect

    odd, broken = film("50% #1 <b>.mp4", "red", "blue"), Path("videos/old.avi")
    broken.write_text("which no browser plays")
    parts = [
        clip(odd, 0, "A dog swims in a pool.", match=0.1, speech=""),
        clip(odd, 2, "A man.", match=0.02, speech="Good morning, Zoë <i>"),
        clip(broken, 4, "A cat.", match=0.05, speech="").edited(Edit("Oskar by the pool.")),
    ]
    with chromium_page() as page:
        page.goto(write(parts))
        captions = page.locator(".caption")
        for query, found in [("POOL dog", ["A dog swims in a pool."]), ("zoe morning", ["A man."]), ("cat", [])]:
            page.fill("#search", query)
            assert captions.all_inner_texts() == found
        page.fill("#search", "")
        page.select_option("#order", "worst")
        assert captions.all_inner_texts() == ["A man.", "Oskar by the pool.", "A dog swims in a pool."]
        assert page.locator(".card:has(.corrected) .caption").all_inner_texts() == ["Oskar by the pool."]
        assert page.locator(".speech").inner_text().endswith("<i>")

        page.locator(".play").first.click()
        expect(page.locator("video")).to_have_js_property("videoWidth", 64)
        expect(page.locator("video")).to_have_js_property("played.length", 1)
        assert page.locator("video").evaluate("video => video.played.start(0)") == pytest.approx(2, abs=0.05)
        page.locator(".play").first.click()
        expect(page.locator(".card .note")).to_contain_text("go to 0:04.0")
        assert page.locator(".card .note a").evaluate("link => link.href") == broken.absolute().as_uri()


def test_a_large_library_keeps_its_pictures_beside_the_page_and_deletes_only_its_own():
    parts = [clip("videos/a.mp4", start, "A.", 100 * (start % 3)) for start in range(MOST_PICTURES_INSIDE + 1)]
    with chromium_page() as page:
        page.goto(write(parts))
        assert page.locator(".card img").first.evaluate("image => image.naturalWidth") == 8
    first, *others = pictures = sorted(Path("out", PICTURES).glob("*/*"))
    assert len(pictures) == 3 and "base64" not in Path("out/library.html").read_text()
    first.write_text("mine now")
    write([replace(parts[0])])
    assert first.exists() and not any(path.exists() for path in others)
