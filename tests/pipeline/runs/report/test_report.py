import io
import math
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from reelcap.pipeline.metrics.scoring import score
from reelcap.pipeline.runs.report.charts import Curve, curves, lay_out
from reelcap.pipeline.runs.report.private_paths import without_absolute_paths
from reelcap.pipeline.runs.report.run_report import (
    GalleryItem,
    Report,
    SplitResult,
    curves_svg,
    kept_epoch,
    report_page,
)
from reelcap.pipeline.settings.records import Settings, TrainSettings
from tests.support.browser import chromium_page

HOSTILE = "</script><script>document.title='taken'</script><img src=x onerror=alert(1)><!-- ||| =1+1 {{ 7*7 }}"
BACK_TO_STEP_1 = "Step 2 lost, and the weights of step 1 are kept"
HISTORY = [
    {"stage": "step 1", "epoch": 1, "loss": 4.0, "val_cider": 10.0},
    {"stage": "step 1", "epoch": 2, "loss": math.nan, "val_cider": 20.0},
    {"stage": "step 2", "epoch": 1, "loss": 1.0, "val_cider": 30.0, "reward": 1.2},
]


def write_report(path, report):
    path.write_text(report_page(report))


def report_with(gallery, text="plain"):
    scores = score({"1": "a cat", "2": "a dog"}, {"1": ["a cat"], "2": ["two birds"]}, java=False)
    return Report(
        title=text,
        splits={"test": SplitResult(scores, expected=5, scored=2, missing=2, failed=1)},
        notes=[text],
        history=HISTORY,
        provenance={
            "flow_run": {"id": text, "name": text},
            "machine": text,
            "versions": {text: text},
            "weights": {text: {"revision": text}},
            "stages": {text: {"seconds": 3725.0, "device": text}},
        },
        failed={text: text},
        settings_toml=text,
        gallery=gallery,
    )


def test_the_page_says_when_a_score_covers_part_of_a_split(tmp_path):
    write_report(tmp_path / "report.html", report_with([]))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("only 2 of 5 videos (2 missing, 1 failed)") == 2  # over the headline, and in the table
    assert "<span>ROUGE-L</span><b>50.0</b><small>0.0 to 100.0</small>" in page
    assert "1 h 2 min" in page


def test_users_text_is_escaped_everywhere(tmp_path):
    write_report(tmp_path / "report.html", report_with([GalleryItem(HOSTILE, HOSTILE, [HOSTILE], 0)], HOSTILE))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (page.count("<script"), page.count("<img"), page.count("<!--")) == (2, 0, 0)


def test_curves_run_on_through_step_2_and_skip_what_is_not_a_number():
    assert curves(HISTORY) == [
        Curve("Training loss", {"step 1": [(1, 4.0)], "step 2": [(3, 1.0)]}),
        Curve("Validation CIDEr", {"step 1": [(1, 10.0), (2, 20.0)], "step 2": [(3, 30.0)]}),
        Curve("Reward", {"step 2": [(3, 1.2)]}),
    ]
    alone = ElementTree.fromstring(curves_svg(HISTORY))
    assert [line.get("points") for line in alone.iterfind(".//{*}polyline")][2:4] == [
        "40.0,150.0 195.0,80.0 ",
        "350.0,10.0 ",
    ]


def test_a_chart_puts_points_level_with_their_ticks():
    chart = lay_out(curves(HISTORY)[1])
    assert chart.stages["step 1"] == [(40, 150, "epoch 1: 10"), (195, 80, "epoch 2: 20")]
    assert chart.y_ticks == [(150, "10"), (115, "15"), (80, "20"), (45, "25"), (10, "30")]


@pytest.mark.parametrize(
    ("keep", "notes", "kept"),
    [
        ("best", ["Step 2 won against step 1, and its weights are kept"], 5),
        ("best", [BACK_TO_STEP_1], 2),
        ("last", [BACK_TO_STEP_1], 3),
        ("best", ["Step 1 lost, and the weights of the model that it began from are kept", BACK_TO_STEP_1], None),
    ],
)
def test_the_kept_epoch_is_the_best_of_the_last_phase_that_kept_its_weights(keep, notes, kept):
    scores = {"step 1": [20, 20, 10], "step 2": [15, 30, 25]}
    history = [{"stage": phase, "val_cider": score} for phase, its in scores.items() for score in its]
    assert kept_epoch(history, Settings(train=TrainSettings(keep_epoch=keep)), notes) == kept


def test_the_page_marks_the_kept_epoch_and_gives_the_date_and_the_training_clips():
    report = replace(report_with([]), kept_epoch=2, training_clips=1200)
    report.provenance["stages"]["plain"]["finished"] = "2025-03-04T10:00:00+00:00"
    page = report_page(report)
    assert re.findall('class="kept" cx="(.*?)" cy="(.*?)"', page) == [("195.0", "80.0")]
    assert all(text in page for text in ("epoch 2 was kept", "trained on 1,200 clips", "<time>2025-03-04</time>"))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Gone (2): /home/jo/a.mp4, /mnt/b c.mp4.", "Gone (2): …/a.mp4, …/b c.mp4."),
        ('image = "hf:/home/jo/dino"', 'image = "hf:…/dino"'),
        ("See https://example.org/a/b, and/or 1 / 2 of videos/a/b.mp4",) * 2,
    ],
)
def test_absolute_paths_are_cut_to_their_last_part(text, shown):
    assert without_absolute_paths(text) == shown


def test_the_gallery_has_the_librarys_search_and_keeps_it_after_back(tmp_path):
    gallery = [
        GalleryItem("/home/jo/holiday/a", "a café opens", ["one"], 30),
        GalleryItem("/home/jo/work/b", "a dog", ["one", "two", "three", "the Cafe’s day"], 20),
        GalleryItem("/home/jo/work/c", "a cat", ["one"], 10),
    ]
    write_report(path := tmp_path / "report.html", report_with(gallery))
    assert "/home/jo" not in path.read_text()
    with chromium_page() as page:
        page.goto(path.as_uri())
        page.fill("#search", "day cafe")
        page.goto("about:blank")
        page.go_back()
        assert page.input_value("#search") == "day cafe"
        assert page.locator(".id").all_inner_texts() == ["…/work/b", "…/holiday/a"]
        assert page.locator("mark:visible").all_inner_texts() == ["Cafe", "day", "day", "café"]


@pytest.mark.slow
def test_the_gallery_of_3000_clips_pages_sorts_and_searches_in_a_browser(tmp_path):
    Image.new("RGB", (96, 9), "teal").save(strip := io.BytesIO(), "JPEG")
    attention = np.array([[0.8, 0.2, 0.0], [0.0, 0.0, 1.0]])
    item = GalleryItem("", "a cat", ["one", "two"], 0, strip.getvalue(), ["a", "cat"], attention, [0.25, 1])
    gallery = [replace(item, id=f"clip{number}", cider=(number * 7) % 3000) for number in range(1, 3000)]
    gallery.append(GalleryItem(HOSTILE, HOSTILE, [*"abcd", "A Zebra", HOSTILE], -1, words=[HOSTILE], gates=[0.5]))
    write_report(path := tmp_path / "report.html", report_with(gallery, HOSTILE))

    with chromium_page(color_scheme="dark") as page:
        problems, requests = [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text) if message.type == "error" else None)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        cards = page.locator(".card")

        expect(cards).to_have_count(24)
        expect(cards.first).to_contain_text("CIDEr 2999.0")
        expect(cards.first.locator("img")).to_have_js_property("naturalWidth", 96)
        expect(cards.first.locator(".gate").first).to_have_attribute("title", "gate 0.25")
        read_pixels = "canvas => [...canvas.getContext('2d').getImageData(0, 0, 3, 1).data]"
        assert cards.first.locator("canvas").first.evaluate(read_pixels)[3::4] == pytest.approx([255, 64, 0], abs=1)
        expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 26)")

        page.click("#next")
        expect(cards.first).to_contain_text("CIDEr 2975.0")
        page.select_option("#order", "worst")
        expect(cards.first.locator(".caption")).to_have_text(HOSTILE)
        page.select_option("#order", "id")
        page.fill("#search", "clip29")
        expect(page.locator("#count")).to_have_text("111 of 3,000 clips")
        expect(cards.nth(1).locator(".id")).to_have_text("clip290")
        page.fill("#search", "zebra")
        expect(cards).to_have_count(1)
        expect(cards.locator("li").first).to_have_text("A Zebra")

        assert page.title() == f"{HOSTILE} · Reelcap"
        assert problems == []
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
