from pathlib import Path

from tests.support.library import film, run, table
from tests.support.odd_videos import write_cut_off


def test_what_is_passed_over_or_cut_off_is_said_each_time_and_kept_in_the_page(library):
    film("#recycle/deleted.mp4", "red")
    write_cut_off(Path("videos/cut.mp4"))
    for name in ("a.jpg", "a.reelcap.srt", "library.html"):
        Path("videos", name).touch()
    for _ in range(2):
        for said in (run(), Path("out/library.html").read_text()):
            assert "passed over (1): 1 .jpg." in said and "passed over: #recycle." in said
            assert "cut off, read as far as they go (1): videos/cut.mp4" in said
    assert [row["video"] for row in table()] == ["videos/a.mp4", "videos/cut.mp4", "videos/trip/b.mp4"]
