"""Edits, stale and spoiled saves, renames, copies, new models and kills, in seeded orders, against what is promised.

Nothing is decoded. A video is a few bytes, and its captions say what those are.
"""

import random
import shutil
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from reelcap.data import digests
from reelcap.pipeline.captioning.backends.backend import Candidate
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.library import outputs
from reelcap.pipeline.library.paths import find_library
from reelcap.pipeline.storage.output_folder import OutputFolder
from tests.support.library import HISTORY, TABLE, save, table

STARTS = (0.0, 2.0)
COLUMNS = ("caption", "speech", "Notes")
STEPS = 40


class Killed(BaseException):
    pass


@dataclass(eq=False)
class Video:
    place: Path
    content: str


@dataclass
class OpenCopy:
    rows: list[dict]
    clips: list[tuple[Video, float]]
    texts: dict[tuple, list[str]] = field(default_factory=dict)
    """By (clip, column), all that a cell has held in this copy: first what was written, and last what it has now."""

    def __post_init__(self):
        self.revision = self.rows[0]["row_id"].split("_")[3]
        self.columns = set(self.rows[0])
        for row, clip in zip(self.rows, self.clips, strict=True):
            self.texts |= {(clip, column): [row.get(column, "")] for column in COLUMNS}

    def cells_that_count(self):
        """Each cell that differs from what was written, and every cell of a column that was added in this copy."""
        added = {column for row in self.rows for column in row} - self.columns
        return [(cell, texts[-1]) for cell, texts in self.texts.items() if texts[-1] != texts[0] or cell[1] in added]


class Person:
    """Each public method is one thing that can happen. `expected` is what each cell should show."""

    def __init__(self, seed, monkeypatch, caplog):
        self.chance = random.Random(seed)
        self.monkeypatch = monkeypatch
        self.caplog = caplog
        self.numbers = count(10)
        self.top = Path("videos")
        self.model = "first"
        self.videos, self.deleted = [], []
        self.copies = []
        self.saved = None
        self.taken_in = defaultdict(list)
        self.expected = {}
        self.words = set()
        for place, content in [("1.mp4", "a"), ("2.mp4", "bb"), ("anna/intro.mp4", "ccc"), ("bob/intro.mp4", "ccc")]:
            self._add(Video(Path(place), content))
        self.run()

    def open_table(self):
        self.run()
        self.copies.append(OpenCopy(table(), self._clips()))

    def edit(self):
        if not self.copies or self.chance.random() < 0.3:
            self.open_table()
        copy = self.chance.choice(self.copies)
        text = self.chance.choice([f"Слова {next(self.numbers)}!", f"=Mine, {next(self.numbers)}!", ""])
        self._type(copy, self.chance.choice(list(copy.texts)), text)

    def change_ones_mind(self):
        """In a cell that was edited before: a new text, none, or one that it has had. That is shown, or else said."""
        edited = [(copy, cell) for copy in self.copies for cell, texts in copy.texts.items() if len(texts) > 1]
        for copy, cell in self.chance.choices(edited, k=2) if edited else ():
            self.run()
            text = self.chance.choice([*copy.texts[cell], "", f"Again {next(self.numbers)}"])
            self._type(copy, cell, text)
            self.caplog.clear()
            self.run()
            shown = self.expected.get(cell)
            is_the_models = shown == "" and " sees " in text
            if shown not in (None, text.lstrip("'")) and not is_the_models:
                assert "close the table and open it again" in self.caplog.text

    def save_in_a_code_page(self):
        """A copy that has been saved well before, since letters that never reached the disk cannot be kept."""
        if self.copies:
            copy = self.chance.choice(self.copies)
            self._save(copy)
            self.run()
            self._save(copy, "cp1252")

    def save_an_open_copy(self):
        if self.copies:
            self._save(self.chance.choice(self.copies))

    def shift_the_names(self):
        for video in sorted(self.videos, key=lambda one: (len(one.place.name), one.place), reverse=True):
            if video.place.stem.isdecimal():
                self._move(video, Path(f"{int(video.place.stem) + 1}.mp4"))
        self._add(Video(Path("1.mp4"), "d" * next(self.numbers)))

    def rename_a_video(self):
        video = self.chance.choice(self.videos)
        self._move(video, video.place.with_stem(f"clip{next(self.numbers)}"))

    def rename_the_folder(self):
        self.top = self.top.rename(f"videos{next(self.numbers)}")

    def copy_a_video(self):
        """Not of one that has moved since the last run or has a deleted twin: nobody could tell which is the copy."""
        self.run()
        original = self.chance.choice(self.videos)
        if all(video.content != original.content for video in self.deleted) and original.place.parent.name:
            self._add(Video(Path(f"copy{next(self.numbers)}", original.place.name), original.content))
            self.run()

    def delete_a_video(self):
        if len(self.videos) > 3:
            self.run()
            self.deleted.append(video := self.videos.pop(self.chance.randrange(len(self.videos))))
            (self.top / video.place).unlink()

    def restore_a_video(self):
        if self.deleted:
            video = self.deleted.pop()
            if not video.place.parent.name:
                video.place = Path(f"back{next(self.numbers)}.mp4")
            self._add(video)

    def change_the_model(self):
        self.model = f"model{next(self.numbers)}"

    def copy_the_visible_files(self):
        self.run()
        first = Path("out").rename(f"out{next(self.numbers)}")
        shutil.copytree(first, "out", ignore=shutil.ignore_patterns(".*"))

    def kill_a_run(self):
        """From some write on, none succeeds, as with a kill or a full disk."""
        writes, last = count(), self.chance.randrange(8)

        def mortal(write):
            def until_killed(*arguments):
                if next(writes) >= last:
                    raise Killed
                return write(*arguments)

            return until_killed

        before = self._history()
        with self.monkeypatch.context() as changed, suppress(Killed):
            changed.setattr(Path, "replace", mortal(Path.replace))
            changed.setattr(OutputFolder, "_record", mortal(OutputFolder._record))
            self._caption()
        assert self._history().startswith(before)
        visible = self._history() + TABLE.read_text()
        if self.saved:
            assert [text for _, text in self.saved.cells_that_count() if text not in visible] == []
        if self._history().count('"column"') > before.count('"column"'):
            self._expect_the_saved_edits()

    def run(self):
        before = self._history()
        self._caption()
        self._expect_the_saved_edits()
        assert self._history().startswith(before)
        assert [text for text in self.words if text not in self._history()] == []
        for row, clip in zip(table(), self._clips(), strict=True):
            video, start = clip
            mine = {column: self.expected.get((clip, column)) for column in COLUMNS}
            assert row["video"] == str(self.top / video.place)
            assert row["caption"].lstrip("'") == (mine["caption"] or self._models_caption(video, start))
            assert row["speech"].lstrip("'") == ("Heard." if mine["speech"] is None else mine["speech"])
            assert row.get("Notes", "") == (mine["Notes"] or "")
            assert bool(row.get("corrected")) == (bool(mine["caption"]) or mine["speech"] is not None)

    def _expect_the_saved_edits(self):
        """A text applies if its revision was the last to touch the cell, or has not had that text there before."""
        for cell, text in self.saved.cells_that_count() if self.saved else ():
            earlier = self.taken_in[cell]
            edit = self.saved.revision, text
            is_latest = earlier and earlier[-1][0] == self.saved.revision
            if is_latest or (edit not in earlier and text != self.saved.texts[cell][0]):
                earlier.append(edit)
                self.expected[cell] = text
                self.words.add(text)
        self.saved = None

    def _caption(self):
        model = SimpleNamespace(cache=Path("cache"), credit={})
        request = SimpleNamespace(model=model, cutting=2.0, transcriber=None, n_best=1, notes=[])
        with outputs.library_outputs(request, find_library(self.top), Path("out"), ["csv"], False) as collected:
            for video in self._in_order():
                path = self.top / video.place
                texts = {start: [Candidate(self._models_caption(video, start))] for start in STARTS}
                parts = [Captioned(path, start, start + 2, text, speech="Heard.") for start, text in texts.items()]
                collected.add(VideoCaptions(path, parts, digest=digests.file_digest(path)))

    def _type(self, copy, cell, text):
        clip, column = cell
        copy.rows[copy.clips.index(clip)][column] = text
        copy.texts[cell].append(text)
        self._save(copy)

    def _save(self, copy, encoding="utf-8-sig"):
        save(self.chance.sample(copy.rows, len(copy.rows)), self.chance.choice(",;"), encoding=encoding)
        self.saved = copy

    def _models_caption(self, video, start):
        return f"{self.model} sees {video.content} at {start}"

    def _in_order(self):
        return sorted(self.videos, key=lambda video: video.place.parts)

    def _clips(self):
        return [(video, start) for video in self._in_order() for start in STARTS]

    def _history(self):
        return HISTORY.read_text() if HISTORY.exists() else ""

    def _add(self, video):
        (self.top / video.place).parent.mkdir(parents=True, exist_ok=True)
        (self.top / video.place).write_text(video.content)
        self.videos.append(video)

    def _move(self, video, place):
        (self.top / video.place).rename(self.top / place)
        video.place = place


EVENTS = [name for name in vars(Person) if not name.startswith("_")] + ["edit"] * 4 + ["change_ones_mind", "kill_a_run"]


@pytest.mark.parametrize("seed", range(20))
def test_every_saved_text_is_kept_and_shown_on_its_own_clip_alone(seed, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(outputs, "recall_without_hashing", lambda request, videos: [])
    monkeypatch.setattr(digests, "CLOCK_TICK_SECONDS", 0)  # since videos that differ have different sizes
    person = Person(seed, monkeypatch, caplog)
    for event in [*person.chance.choices(EVENTS, k=STEPS), "run"]:
        print(event)
        getattr(person, event)()
