"""Which field is the caption, and what is structure in a cell and what is text."""

import json

import openpyxl
import pytest

from reelcap.data.datasets.dataset import load_dataset
from reelcap.data.errors import InputError
from reelcap.data.settings import DataSettings

DOG, CAT = "a dog runs; it is [very] fast", "the cat's bowl is full"


def load(folder, content, name="captions.dat", **settings):
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return load_dataset([folder / name], None, settings=DataSettings(**settings))


def captions(dataset):
    return {clip.id: clip.captions for clip in dataset.clips.values()}


def chat(role, text, user, assistant):
    return [{role: user, text: "<video> Describe this."}, {role: assistant, text: DOG}]


@pytest.mark.parametrize(
    "content",
    [
        f"video,desc\na,{DOG}\n",
        f"file_name,prompt\na.mp4,{DOG}\n",
        f"video,descriptions\na,{DOG}\n",
        f"video,caption\na,['{DOG}']\n",
        [{"vid_name": "a", "descs": [{"desc": DOG}]}],
        [{"id": 7, "video": "a.mp4", "conversations": chat("from", "value", "human", "gpt")}],
        [{"videos": ["a.mp4"], "messages": chat("role", "content", "user", "assistant")}],
        {"videos": [{"video_id": "a"}], "captions": [{"video_id": "a", "caption": DOG}]},
    ],
)
def test_usual_shapes_need_no_options(tmp_path, content):
    assert captions(load(tmp_path, content)) == {"a": (DOG,)}


@pytest.mark.parametrize("between", [", ", " "], ids=["pandas", "numpy"])
def test_a_list_in_a_cell_is_several_captions(tmp_path, between):
    cell = f"[{DOG!r}{between}{CAT!r}]".replace('"', '""')
    assert captions(load(tmp_path, f'video,caption\na,"{cell}"\n')) == {"a": (DOG, CAT)}


def test_brackets_among_sentences_stay_text(tmp_path):
    dataset = load(tmp_path, f"video,caption\na,[music]\nb,['quoted']\nc,{CAT}\n")
    assert captions(dataset) == {"a": ("[music]",), "b": ("['quoted']",), "c": (CAT,)}


def test_charades_descriptions_are_parted_at_semicolons(tmp_path):
    dataset = load(tmp_path, "id,subject,scene,script,descriptions\nAB12,S1,Hall,Go in.,One sits.;One gets up.\n")
    assert captions(dataset) == {"AB12": ("One sits.", "One gets up.")}


def test_a_field_that_was_passed_over_is_named_and_can_be_chosen(tmp_path):
    records = [{"videoID": "a", "enCap": [CAT], "chCap": ["一只猫在吃饭"]}]
    [note] = load(tmp_path, records).notes
    assert "taken from enCap" in note
    assert "--caption-field chCap" in note
    chosen = load(tmp_path, records, caption_field="chCap")
    assert (captions(chosen), chosen.notes) == ({"a": ("一只猫在吃饭",)}, [])


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (f"videoid,page,name\na,3,{CAT}\n", "--caption-field name"),
        ([{"video": "a", "n": 1, "gold": CAT}], "--caption-field gold"),
        (f"a.mp4\t3\t{CAT}\nb.mp4\t4\t\n", "--video-field 1 --caption-field 3"),
        (
            [{"id": 1, "data": {"film": "a.mp4"}, "done": [{"value": {"words": [CAT]}}]}],
            "--video-field data.film --caption-field done.value.words",
        ),
    ],
)
def test_a_refusal_suggests_the_options_that_work(tmp_path, content, advice):
    with pytest.raises(InputError, match=f"among the fields .* Try {advice},"):
        load(tmp_path, content)
    words = advice.split()
    options = {name[2:].replace("-", "_"): value for name, value in zip(words[::2], words[1::2], strict=True)}
    assert captions(load(tmp_path, content, **options)) == {"a": (CAT,)}


def test_a_workbook_is_read_with_its_sheets_as_splits(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["How to fill this in"])
    for split, row in {"Train": [7, DOG], "Val": ["007", CAT]}.items():
        for cells in (["Our clips"], [], ["Video", "Caption"], row):
            (book[split] if split in book else book.create_sheet(split)).append(cells)
    book.save(tmp_path / "captions.xlsx")
    dataset = load_dataset([tmp_path / "captions.xlsx"], None)
    assert captions(dataset) == {"7": (DOG,), "007": (CAT,)}
    assert [clip.split for clip in dataset.clips.values()] == ["train", "val"]
    assert "are not read: Sheet" in dataset.notes[0]


def test_a_folder_gives_each_video_the_text_beside_it(tmp_path):
    for name, text in {"a.mp4": "", "a.txt": DOG, "x/a.mov": "", "x/a.txt": f"{CAT}\n", "README.txt": "Hi"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    dataset = load_dataset([tmp_path], tmp_path)
    found = {clip.path: clip.captions for clip in dataset.clips.values()}
    assert found == {tmp_path / "a.mp4": (DOG,), tmp_path / "x/a.mov": (CAT,)}
    assert "README.txt" in dataset.notes[0]


@pytest.mark.parametrize("name", ["loop.csv", "loop.xlsx", "loop.srt", "loop.txt"])
def test_a_link_to_itself_is_refused_by_name(tmp_path, name):
    (tmp_path / name).symlink_to(name)
    with pytest.raises(InputError, match=f"{name}: cannot be read"):
        load_dataset([tmp_path / name], None)
