import json
import os

import pytest

from reelcap.data.datasets.dataset import load_dataset
from reelcap.data.errors import InputError

EXPECTED = {"007": ("a man runs", "he is tired, and stops"), "-4wsuPCjDBc_5_15": ("a café opens",)}
PAIRS = [(video, caption) for video, captions in EXPECTED.items() for caption in captions]
CSV = 'video,caption\n007,a man runs\n007,"he is tired, and stops"\n-4wsuPCjDBc_5_15,a café opens\n'


def rows(form):
    return "".join(form.format(*pair) + "\n" for pair in PAIRS)


def records(video_key, caption_key):
    return [{"id": at, video_key: video, caption_key: caption} for at, (video, caption) in enumerate(PAIRS)]


FORMS = {
    "csv": CSV,
    "byte-order mark and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old Mac line ends": CSV.replace("\n", "\r"),
    "semicolons": "sep=;\nVideo ID;CAPTION\n" + rows("{};{}"),
    "title and blank rows": "My captions, 2024\n,,\n" + CSV.replace("\n", ",\n,,\n\n"),
    "two files pasted together": CSV.replace("-4wsu", "video,caption\n-4wsu"),
    "tsv in another order": "notes\tsentence\tfile name\n" + rows("\t{1}\t{0}.MP4"),
    "a column for each caption": 'video,caption 1,caption 2\n007,a man runs,"he is tired, and stops"\n'
    "-4wsuPCjDBc_5_15,a café opens,\n",
    "line break in a cell": CSV.replace("tired, and", "tired,\r\nand\u2028"),
    "lines with tabs": rows("{}\t{}"),
    "quoted lines with tabs": rows('"{}"\t"{}"'),
    "AllVideoDescriptions": "# Each line is a video and a description.\n#\n\n" + rows("{} {}"),
    "videodatainfo": json.dumps(
        {"videos": [{"video_id": video, "id": 1} for video in EXPECTED], "sentences": records("video_id", "caption")}
    ),
    "coco": json.dumps({"images": [{"id": "007"}], "annotations": records("image_id", "caption")}),
    "coco results": json.dumps(records("image_id", "caption")),
    "vatex": json.dumps([{"videoID": video, "chCap": ["男人"], "enCap": texts} for video, texts in EXPECTED.items()]),
    "mlds": json.dumps([{"caption": texts, "id": f"{video}.avi"} for video, texts in EXPECTED.items()]),
    "json lines": "\n\n".join(map(json.dumps, records("video", "text"))),
    "records under a key": json.dumps({"version": 2, "data": records("video", "caption")}),
    "lists by video": json.dumps(EXPECTED),
    "numbered by video": json.dumps({video: dict(enumerate(texts)) for video, texts in EXPECTED.items()}),
    "objects by video": json.dumps({video: {"id": 1, "captions": texts} for video, texts in EXPECTED.items()}),
    "records by video": json.dumps(
        {video: [{"image_id": video, "caption": text} for text in texts] for video, texts in EXPECTED.items()}
    ),
}


def load(folder, content):
    path = folder / "captions.dat"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_dataset([path], None)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_captions(tmp_path, form):
    dataset = load(tmp_path, FORMS[form])
    assert {clip.id: clip.captions for clip in dataset.clips.values()} == EXPECTED
    assert ["--caption-field chCap" in note for note in dataset.notes] == [True] * (form == "vatex")


REFUSALS = {
    "the file is empty": "\n\n",
    "not UTF-8": CSV.encode("cp1252"),
    "Save it as UTF-8": "video,caption\na,b".encode("utf-16-le"),
    "line 3: 3 cells, but the header names 2": CSV.replace('"', ""),
    "line 3: a quotation mark is not closed": CSV.replace('stops"', "stops"),
    "line 3: no video id": "video,caption\na,one\n,two\n",
    "line 2: the split 'holdout'": "video,caption,split\na,one,holdout\n",
    "Try --video-field 1 --caption-field 2": "a1.mp4,a man runs\na2.mp4,a dog barks\n",
    "begins 'Just some notes'": "Just some notes\nabout this dataset\n",
    "Try --video-field 2 --caption-field 1": "a man runs\tvid1\na dog barks\tvid2\n",
    "line 1: 'My captions' is not a video's id": "My captions\n" + rows("{}\t{}"),
    'name their column "caption"': "video,words,split\na,one,train\n",
    "line 1, column 15: not valid JSON": '[{"video": "a"',
    "nested too deeply": "[" * 200_000,
    "the key 'a' appears twice": '{"a": "one", "a": "two"}',
    'record 2: no "caption"': '[{"video": "a", "caption": "one"}, {"video": "b"}]',
    "a caption must be text": '[{"video": "a", "caption": [["one", "two"]]}]',
    "line 2: a caption of 2,001 characters is over the limit": "video,caption\na," + "x" * 2001,
    "line 2: a cell is far over the limit of 2,000": "video,caption\na," + "x" * 200_000,
    "every caption is empty": "video,caption\na,\n",
    "put train, val or test in the file's name": "a1\na2\n",
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        load(tmp_path, REFUSALS[cause])
    assert "captions.dat" in str(refusal.value)


def test_a_file_over_the_limit_is_refused_by_its_size(tmp_path):
    (path := tmp_path / "huge.csv").touch()
    os.truncate(path, 300_000_000)
    with pytest.raises(InputError, match="300 MB is over the limit of 256 MB"):
        load_dataset([path], None)


def test_msvds_table_joins_the_id_and_keeps_english(tmp_path):
    header = "VideoID,Start,End,WorkerID,Language,Description\n"
    dataset = load(tmp_path, header + "abc,5,15,1,English,A man runs.\nabc,5,15,2,German,Ein Mann rennt.\n")
    assert {clip.id: clip.captions for clip in dataset.clips.values()} == {"abc_5_15": ("A man runs.",)}
    assert "not in English" in dataset.notes[0]


def test_json_from_pandas_has_whole_ids_and_no_nan(tmp_path):
    dataset = load(tmp_path, '[{"video": 7010.0, "caption": "a man", "category": NaN}]')
    assert [(clip.id, clip.category) for clip in dataset.clips.values()] == [("7010", None)]


def test_control_characters_do_not_reach_terminals_or_files(tmp_path):
    assert load(tmp_path, r'{"a": "one\u001btwo\ud800"}').clips["a"].captions == ("one two",)


@pytest.mark.parametrize(
    ("pattern", "videos", "captions", "splits"),
    [
        ("caption-forms/msvd_video_corpus_val.csv", 100, 4291, (0, 100, 0)),
        ("caption-forms/msvd_val_coco.json", 100, 4291, None),
        ("caption-forms/msvd_val_videodatainfo.json", 100, 3200, (0, 100, 0)),
        ("caption-forms/mlds_testing_label.json", 100, 1674, None),
        ("caption-forms/msrvtt_val_by_video.json", 497, 9940, (0, 497, 0)),
        ("caption-forms/MSRVTT_JSFUSION_test.csv", 1000, 1000, (0, 0, 1000)),
        ("msrvtt-800/videodatainfo.json", 800, 16000, (600, 80, 120)),
        ("msvd/*.txt", 1970, 80827, (1200, 100, 670)),
    ],
)
def test_published_files_give_their_known_counts(shared, pattern, videos, captions, splits):
    dataset = load_dataset(sorted(shared.glob(pattern)), None)
    assert (len(dataset.clips), sum(len(clip.captions) for clip in dataset.clips.values())) == (videos, captions)
    if splits:
        assert tuple(len(dataset.split(name)) for name in ("train", "val", "test")) == splits


@pytest.mark.parametrize(("name", "how"), [("0 0.tar", "tar -xf '"), ("a.tar.gz", "tar -xf"), ("a.ZIP", "unzip")])
def test_an_archive_is_named_with_how_to_unpack_it(tmp_path, name, how):
    (tmp_path / name).write_bytes(bytes(512))
    with pytest.raises(InputError, match=f"an archive.*{how}"):
        load_dataset([tmp_path / name], None)
