"""Names that are not text, captions without words, and a disk without room."""

import errno
import json
import os

import pytest

from reelcap.data.atomic import written_aside
from reelcap.data.datasets.dataset import load_dataset
from reelcap.data.errors import InputError
from reelcap.flows.caption import caption as caption_flow
from reelcap.flows.main import end_to_end
from tests.support.commands import caption, command

LATIN_1, ESCAPE = os.fsdecode(b"caf\xe9"), "\x1b]0;title\x07\x1b[2J"


def test_odd_names_are_kept_in_files_and_escaped_at_the_terminal(tiny, tmp_path, capfd):
    (folder := tmp_path / LATIN_1).mkdir()
    paths = [folder / f"{name}.mp4" for name in (ESCAPE, LATIN_1)]
    for number, path in enumerate(paths):
        (tiny.videos / f"clip0{number}.mp4").rename(path)
    (folder / f"empty{ESCAPE}{LATIN_1}.mp4").touch()
    caption_flow(tiny.out, [folder], tmp_path / "said", cache=tiny.cache, write=["csv"])
    assert [row["video"] for row in json.loads((tmp_path / "said/captions.json").read_bytes())] == list(map(str, paths))
    for form in ("csv", "json"):
        assert [
            clip.path for clip in load_dataset([tmp_path / f"said/captions.{form}"], folder).clips.values()
        ] == paths
    shown = [
        "".join(capfd.readouterr()),
        caption(tiny.out, folder, "--cache", tiny.cache).output,
        command("dataset", "--captions", tiny.captions, "--videos", tmp_path, "--cache", tiny.cache).output,
    ]
    assert not any("\x1b]" in text or "Traceback" in text for text in shown)
    assert r"\x1b]0;title" in shown[1] and r"caf\udce9" in shown[1]


def test_a_run_may_lie_in_and_pass_over_names_that_are_not_utf_8(tiny, tmp_path):
    (tiny.videos / f"{LATIN_1}.mp4").write_bytes(b"no captions")
    videos, out = tiny.videos.rename(tmp_path / LATIN_1), tmp_path / f"{LATIN_1} run"
    end_to_end(tiny.preset, [tiny.captions], videos, out, cache=tiny.cache)
    assert "udce9.mp4" in (out / "metrics.json").read_text()


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_a_split_whose_captions_have_no_words_is_refused_before_any_work(tiny, split):
    lines = tiny.captions.read_text().splitlines()
    tiny.captions.write_text("\n".join(f"{line[:6]},...,{split}" if line.endswith(split) else line for line in lines))
    with pytest.raises(InputError, match=f"No caption of the {split} split has a word"):
        tiny.run(overwrite=True)


def test_a_write_that_finds_no_room_names_its_file(tmp_path):
    with pytest.raises(OSError) as raised, written_aside(tmp_path / "weights"):
        raise OSError(errno.EFBIG, "File too large")
    assert raised.value.filename == str(tmp_path / "weights")
