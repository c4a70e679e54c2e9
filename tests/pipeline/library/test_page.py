"""library.html, from disk, in a real browser."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from reelcap.data.video.filmstrips import filmstrip_jpeg
from reelcap.pipeline.captioning.backends.backend import Candidate
from reelcap.pipeline.captioning.results import Captioned
from reelcap.pipeline.library.page import MOST_PICTURES_INSIDE, PICTURES, library_page
from tests.support.browser import chromium_page
from tests.support.commands import caption
from tests.support.library import EXAMPLE, film

pytestmark = pytest.mark.usefixtures("library")


def clip(video, start, caption, level=0, **more):
    strip = filmstrip_jpeg([np.full((8, 8, 3), level, np.uint8)])
    return Captioned(Path(video), start, start + 2, [Candidate(caption)], filmstrip=strip, **more)


def write(parts):
    (out := Path("out")).mkdir(exist_ok=True)
    (out / "library.html").write_text(library_page(parts, {}, [], {"model": "seer"}, out))
    return (out / "library.html").absolute().as_uri()


@pytest.fixture(scope="module")
def page():
    with chromium_page() as page:
        yield page


def test_clips_are_found_marked_and_sorted(page):
    parts = [
        clip("holiday/a.mp4", 0, "A dog swims in a pool.", match=0.1, speech=""),
        clip("holiday/a.mp4", 2, "A sunny day.", match=0.05, speech="Good morning, Zoë’s <i>"),
        clip("b.mp4", 4, "A cat.", match=0.02).edited({"caption": "Oskar by the pool.", "Place": "Tromsø"}),
    ]
    page.goto(write(parts))
    captions = page.locator(".caption")
    for query, found, marked in [
        ("POOL dog", ["A dog swims in a pool."], ["dog", "pool"]),
        ("zoe's morning", ["A sunny day."], ["morning", "Zoë’s"]),
        ("day", ["A sunny day.", "A dog swims in a pool."], ["day", "day"]),
        ("tromso", ["Oskar by the pool."], ["Tromsø"]),
        ("<i>", ["A sunny day."], ["<i>"]),
        ("cat (", [], []),
    ]:
        page.fill("#search", query)
        assert (captions.all_inner_texts(), page.locator("mark").all_inner_texts()) == (found, marked)
    page.fill("#search", "day")
    assert page.inner_text("#whole") == "1 with whole words"
    page.fill("#search", "")
    page.select_option("#order", "worst")
    assert captions.all_inner_texts() == ["A sunny day.", "A dog swims in a pool.", "Oskar by the pool."]
    assert page.locator(".card:has(.corrected) .caption").all_inner_texts() == ["Oskar by the pool."]


def test_the_search_bar_stays_on_top_and_a_search_starts_at_its_first_hit(page):
    page.goto(write([clip("a.mp4", start, "A dog.") for start in range(24)]))
    page.locator(".play").nth(10).evaluate("frames => scrollBy(0, frames.getBoundingClientRect().top + 10)")
    box = page.locator("#search").bounding_box()
    page.mouse.click(box["x"] + 100, box["y"] + box["height"] / 2)
    page.keyboard.type("dog")
    assert page.input_value("#search") == "dog"
    assert 0 < page.locator(".card").first.bounding_box()["y"] < 200


def test_back_returns_to_the_same_search_order_and_page(page):
    page.goto(write([clip("a.mp4", start, f"A {['dog', 'cat'][start % 2]} {100 - start}.") for start in range(60)]))
    page.fill("#search", "dog")
    page.select_option("#order", "caption")
    page.click("#next")
    page.goto("about:blank")
    page.go_back()
    assert (page.input_value("#search"), page.input_value("#order")) == ("dog", "caption")
    assert page.locator(".caption").all_inner_texts() == [f"A dog {number}." for number in range(90, 101, 2)]


def test_a_clip_plays_from_the_keyboard_stops_at_its_end_and_plays_again(page):
    odd = film("50% #1 <b>.mp4", "red", "blue")
    page.goto(write([replace(clip(odd, 2, "A man."), end_seconds=2.4)]))
    page.locator(".play").press("Enter")
    video = page.locator("video")
    expect(video).to_be_focused()
    expect(video).to_have_js_property("played.length", 1)
    assert video.evaluate("video => video.played.start(0)") == pytest.approx(2, abs=0.05)
    video.evaluate("video => { video.plays = 0; video.onplay = () => video.plays++ }")
    for plays, again in enumerate([lambda: page.keyboard.press("Space"), page.locator(".again").click], start=1):
        expect(video).to_have_js_property("paused", True)
        expect(video).to_have_js_property("currentTime", 2)
        again()
        expect(video).to_have_js_property("plays", plays)


def test_a_missing_video_is_told_from_one_that_the_browser_cannot_play(page):
    (broken := Path("videos/old.avi")).write_text("which no browser plays")
    page.goto(write([clip(broken, 4, "A cat."), clip("videos/gone.mp4", 0, "A dog.")]))
    notes = page.locator(".card .note")
    page.locator(".play").first.click()
    expect(notes).to_contain_text("This browser cannot play it. Open the file, and go to 0:04.0")
    assert notes.locator("a").evaluate("link => link.href") == broken.absolute().as_uri()
    page.locator(".play").click()
    expect(notes.nth(1)).to_contain_text("The video was not found")
    expect(notes.nth(1)).to_be_focused()


def test_the_page_gives_away_no_absolute_path(tmp_path):
    videos = Path("videos").rename(tmp_path / "my films")
    options = [videos, *EXAMPLE, "--out", "out"]
    caption(*options)
    (videos / "a.mp4").rename(videos / "notes.doc")
    (videos / "empty.mp4").touch()
    caption(*options)
    text = Path("out/library.html").read_text()
    assert all(shown in text for shown in ("listed (1): …/a.mp4", "…/my films: files that", "<b>…/empty.mp4"))
    assert tmp_path.name not in text


def test_a_large_library_keeps_its_pictures_beside_the_page_and_deletes_only_its_own(page):
    parts = [clip("videos/a.mp4", start, "A.", 100 * (start % 3)) for start in range(MOST_PICTURES_INSIDE + 1)]
    page.goto(write(parts))
    assert page.locator(".card img").first.evaluate("image => image.naturalWidth") == 8
    first, *others = pictures = sorted(Path("out", PICTURES).glob("*/*"))
    assert len(pictures) == 3 and "base64" not in Path("out/library.html").read_text()
    first.write_text("mine now")
    write([replace(parts[0])])
    assert first.exists() and not any(path.exists() for path in others)
