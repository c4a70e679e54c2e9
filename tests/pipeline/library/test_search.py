"""Search and match, on a stand-in for SigLIP whose text tower knows three colours."""

import json
from pathlib import Path

import numpy as np
import pytest

import reelcap
from reelcap.data.errors import InputError
from reelcap.data.store.identity import stored_identities
from reelcap.data.store.store import Store
from reelcap.pipeline.captioning.backends.backend import Candidate
from reelcap.pipeline.captioning.results import Captioned
from reelcap.pipeline.library.search.library import SearchableLibrary
from reelcap.pipeline.library.search.vectors import Siglip
from reelcap.pipeline.needs import SEARCH_STREAM
from reelcap.pipeline.weights.errors import DownloadError
from tests.support.checkpoints import write_tiny_siglip
from tests.support.commands import caption, command
from tests.support.library import EXAMPLE, correct, film, run, table

pytest.importorskip("transformers")
pytestmark = pytest.mark.usefixtures("library")
SHOTS = ("--window", 2)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    model = write_tiny_siglip(folder := tmp_path_factory.mktemp("siglip"))
    return model, ("--set", f"extract.weights.{SEARCH_STREAM.name}={folder}")


def hits(*arguments):
    result = command("search", "out", *arguments, "--json")
    return result, [
        [(Path(hit["video"]).name, hit["start"]) for hit in one["hits"]] for one in json.loads(result.stdout)
    ]


def test_the_match_is_the_cosine_that_transformers_gives_and_follows_a_correction(tiny, monkeypatch):
    import torch

    model, weights = tiny
    options = [*weights, "--match", "--set", "extract.precision=fp32"]
    run(*options)
    before = table()
    correct(1, caption="a dog")
    assert "Seeded random weights" in run(*options)
    (identity,) = stored_identities(Path("cache"))
    key = json.loads(Path("out/.reelcap-videos.json").read_bytes())["videos"][1]["key"]
    frames = torch.nn.functional.normalize(torch.from_numpy(Store(Path("cache"), identity).read(key)))
    text = model.text_model(torch.tensor([[2, 3] + [1] * 62])).pooler_output[0]
    assert float(table()[1]["match"]) == pytest.approx(
        float(torch.cosine_similarity(frames.sum(0), text, 0).detach()), abs=1e-3
    )
    assert table()[0]["match"] == before[0]["match"] and table()[1]["match"] != before[1]["match"]

    monkeypatch.setattr(Siglip, "of_texts", None)  # since nothing is new
    assert [
        row["match"] for row in json.loads(caption("videos", *EXAMPLE, *options, "--out", "out", "--json").stdout)
    ] == [float(row["match"]) for row in table()]


def test_the_flow_matches_as_the_command_does(tiny, no_server):
    run(*tiny[1], "--match")
    rows = reelcap.caption(
        None, "videos", "flow", overrides=tiny[1][1], plugins=EXAMPLE[1], model=EXAMPLE[3], match=True
    )
    assert [row["match"] for row in rows] == [float(row["match"]) for row in table()]


def test_the_first_search_extracts_and_later_ones_see_new_videos_and_unsaved_corrections(tiny, monkeypatch):
    weights = tiny[1]
    monkeypatch.setattr(Siglip, "of_texts", lambda siglip, texts: np.zeros((len(texts), 32), np.float32))
    run(*SHOTS)
    result, found = hits("blue", "trip", "submarine", *weights)
    assert found == [[("a.mp4", 2)], [("b.mp4", 0)], []]
    assert "Extracting what 3 clips show" in result.stderr and "Nothing fits “submarine”" in result.stderr
    film("c.mp4", "pale")
    run(*SHOTS)
    correct(0, caption="Oskar sleeps.")
    Path("videos/a.mp4").unlink()  # whose vectors are stored
    result, found = hits("oskar", "pale", *weights)
    assert found == [[("a.mp4", 0)], [("c.mp4", 0)]] and "Extracting what 1 clips show" in result.stderr
    (hit,) = reelcap.search("out", "Oskar", overrides=weights[1])
    assert (hit["video"], hit["end"], hit["caption"]) == (str(Path("videos/a.mp4").absolute()), 2, "Oskar sleeps.")


def test_own_columns_are_searched_in_a_library_that_has_moved_with_its_videos(tiny, monkeypatch):
    monkeypatch.setattr(Siglip, "of_texts", lambda siglip, texts: np.zeros((len(texts), 32), np.float32))
    run()
    correct(1, Place="Tromsø harbour")
    Path("disk").mkdir()
    for folder in ("videos", "out"):
        Path(folder).rename(f"disk/{folder}")
    result = command("search", "disk/out", "harbour", "--json", *tiny[1])
    (hit,) = json.loads(result.stdout)[0]["hits"]
    assert (hit["video"], hit["columns"]) == (
        str(Path("disk/videos/trip/b.mp4").absolute()),
        {"Place": "Tromsø harbour"},
    )
    assert "not seen" not in result.stderr


def test_a_library_that_has_moved_alone_still_finds_its_videos(tiny):
    run()
    Path("disk").mkdir()
    Path("out").rename("disk/out")
    (hit,) = reelcap.search("disk/out", "trip", top=1, overrides=tiny[1][1])
    assert hit["video"] == str(Path("videos/trip/b.mp4").absolute())


def test_a_video_that_went_before_it_was_seen_is_named_and_found_by_its_words(tiny):
    run()
    Path("videos/a.mp4").unlink()
    result, found = hits("a.mp4", "--top", 1, *tiny[1])
    assert found == [[("a.mp4", 0)]] and "gone, changed or damaged, and so are not seen (1)" in result.stderr


def test_names_and_spoken_words_come_before_pictures_and_pictures_need_no_word():
    def part(name, text, speech="", edit=""):
        return Captioned(Path(name), 0, 1, [Candidate(text)], speech=speech, edits={"caption": edit} if edit else {})

    parts = [
        part("IMG_1.mp4", "An animal swims."),
        part("IMG_2.mp4", "A man talks.", "We got a Puppy, in a pool. 今天天气很好"),
        part("puppy.mp4", "A street."),
        part("puppy school.mp4", "A room."),
        part("IMG_12.mp4", "A pool with a dog."),
        part("IMG_3.mp4", "A child.", edit="Zoë runs."),
    ]
    vectors = np.array([[0.12], [0], [0], [0], [0.07], [-0.02]])
    library = SearchableLibrary(
        parts, [one.video.name for one in parts], vectors, lambda texts: np.array([["p" in texts[0]]])
    )

    def found(query):
        return [parts.index(hit.part) for hit in library.search(query, 10)]

    assert found("puppy") == [2, 1, 3, 0, 4]
    assert (found("dog pool"), found("img 1"), found("ZOE"), found("天气"), found("a whale"), found("?")) == (
        [0, 4],
        [0],
        [5],
        [1],
        [],
        [],
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["videos", "dog"], "not a library"),
        (["out", " "], "1 to 2,000 characters, not 0"),
        (["out", "dog", "--top", 0], "1 or more"),
        (["out", "dog", "--set", "search.beam=2"], "only to the `extract` settings"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        command("search", *arguments)


@pytest.mark.slow
def test_the_real_siglip_finds_a_clip_by_its_pictures(shared):
    for name in ("video5344.mp4", "v_GGSY1Qvo990.mp4"):
        Path("videos", name).symlink_to(shared / "with-sound" / name)
    run()
    try:
        _, found = hits("weightlifting", "a giraffe")
    except DownloadError as error:
        pytest.skip(f"the hub does not serve it here: {error}")
    assert found == [[("v_GGSY1Qvo990.mp4", 0)], []]
