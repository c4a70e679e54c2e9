"""Published files whose fields mean something of their own, and what people leave around JSON."""

import csv
import json

import pytest

from reelcap.data.datasets.annotations import read_annotations
from reelcap.data.errors import InputError
from reelcap.pipeline.metrics.score_files import score_files

DOG = "a dog runs along the beach"
CAT = "a cat sleeps on a chair"


def write(folder, content, name="captions.json"):
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder / name


def clips(path):
    return {(entry.video, entry.span): entry.captions for entry in read_annotations([path]).entries.values()}


@pytest.mark.parametrize(
    ("votes", "span"),
    [
        ([[0, 0]] * 4, (0, 5)),
        ([[1, 4], [3, 3], [3, 3], [3, 4]], (15, 20)),
        ([[0, 0], [4, 5], [5, 5], [3, 5], [4, 4]], (20, 30)),
        ([[5, 5]], (25, 30)),
    ],
)
def test_didemos_votes_on_chunks_give_one_span_in_json_and_in_a_table(tmp_path, votes, span):
    record = {"num_segments": 6, "description": DOG, "times": votes, "video": "a.mov", "annotation_id": 1}
    with (tmp_path / "table.csv").open("w") as file:
        csv.writer(file).writerows([record, record.values()])
    for path in (write(tmp_path, [record]), tmp_path / "table.csv"):
        assert clips(path) == {("a", span): [DOG]}
        assert "chunks of 5 s" in read_annotations([path]).notes[0]


@pytest.mark.parametrize(
    ("fields", "spans"),
    [
        ({"times": [[1, 2], [1, 2], [2, 2]]}, [(5, 15)]),
        ({"times": [[0, 2], [3, 5]]}, [(0, 2), (3, 5)]),
        ({"times": [1, 4]}, [(1, 4)]),
        ({"times": [[2, 9]], "num_segments": 1}, [(2, 9)]),
        ({"timestamps": [[1, 2]], "num_segments": 1}, [(1, 2)]),
    ],
)
def test_other_times_are_seconds_unless_they_are_plainly_votes(tmp_path, fields, spans):
    path = write(tmp_path, [{"video": "a", "description": DOG} | fields])
    assert [span for _, span in clips(path)] == spans


def test_sharegpt4videos_caption_is_its_summary_within_the_limit(tmp_path):
    def line(video, *summary):
        captions = [*({"idx": -1, "content": text} for text in summary), {"idx": "1", "content": "Nothing changes."}]
        return json.dumps({"video_id": video, "video_path": f"panda/{video}.mp4", "captions": captions})

    path = write(tmp_path, "\n".join([line("a", DOG), line("b", "Some rain falls.\n\n" * 200), line("c")]))
    long = " ".join(["Some rain falls."] * 117)
    assert clips(path) == {("a", None): [DOG], ("b", None): [long], ("c", None): [""]}
    assert "cut at a sentence's end" in " ".join(read_annotations([path]).notes)


def test_a_submission_to_activitynet_is_scored_by_its_spans(tmp_path):
    def submission(middle):
        events = [{"sentence": DOG, "timestamp": [0, middle]}, {"sentence": CAT, "timestamp": [middle, 9]}]
        content = {"version": "VERSION 1.0", "results": {"v_a": events, "v_b": []}, "external_data": {"used": False}}
        return write(tmp_path, content, "submission.json")

    references = write(tmp_path, {"v_a": {"duration": 20, "timestamps": [[0, 4], [4, 9]], "sentences": [DOG, CAT]}})
    scores = score_files(submission(4.0), references, meteor=False).to_json()
    assert (scores["scored"], scores["ROUGE-L"]) == (2, pytest.approx(100))
    with pytest.raises(InputError, match="must have the very times of a reference"):
        score_files(submission(4.5), references, meteor=False)


@pytest.mark.parametrize(
    "content",
    [
        f"video,start,end,caption\na,2.5E+00,1.2E+01,{DOG}\n",
        f'video;start;end;caption\na;"2,5E+00";12e0;{DOG}\n',
        f"video,timestamp,caption\na,[2.5e+00 1.2e+01],{DOG}\n",
        f"video,timestamp,caption\na,25.0e-01 - 1.2e+01,{DOG}\n",
        f"a 2.5e+00 1.2e+01##{DOG}\n",
        f'[{{"video": "a", "start": 2.5E+00, "end": 1.2E1, "caption": "{DOG}"}}]',
    ],
)
def test_times_may_have_an_exponent(tmp_path, content):
    assert clips(write(tmp_path, content)) == {("a", (2.5, 12)): [DOG]}


@pytest.mark.parametrize(
    "form", ["// saved today\n%s", "# one\n\n# two\n%s\n# end", "/* a\nb */ %s", "```json\n%s\n```\n"]
)
def test_comments_and_a_fence_around_json_make_no_difference(tmp_path, form):
    assert clips(write(tmp_path, form % json.dumps({"a": f"# {DOG}"}))) == {("a", None): [f"# {DOG}"]}


def test_a_terminals_colours_leave_nothing_in_a_caption(tmp_path):
    assert clips(write(tmp_path, {"a": f"\x1b[1;32m{DOG}\x1b[0m"})) == {("a", None): [DOG]}


def test_a_fence_around_a_table_is_no_row(tmp_path):
    assert clips(write(tmp_path, f"```csv\nvideo,caption\na,{DOG}\n```\n")) == {("a", None): [DOG]}
