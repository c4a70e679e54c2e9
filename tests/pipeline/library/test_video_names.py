"""No video vanishes through its id, or through the name of what is written for it."""

import csv
import json
import os
import random
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest

from reelcap.data.datasets.dataset import load_dataset
from reelcap.data.digests import file_digest
from reelcap.data.errors import InputError
from reelcap.data.ids import match_ids
from reelcap.data.settings import DataSettings
from reelcap.data.store.identity import Identity
from reelcap.data.store.shards import StoredVideo
from reelcap.data.store.store import Store
from reelcap.data.video.files import find_videos
from reelcap.pipeline.features.exporting import export_features
from reelcap.pipeline.features.importing import import_features
from reelcap.pipeline.library.from_captions import write_subtitles
from reelcap.pipeline.library.paths import find_library, sidecar_names

CLASH = ["a.mov", "a.mov.mp4", "a.mp4"]


def folder_of(folder, names):
    """Each file holds its own number."""
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(str(number))
    return folder


def awkward_names(seed):
    draw = random.Random(seed)

    def name():
        endings = draw.choices([".mp4", ".mov", ".MP4"], [4, 4, 1], k=draw.choice([1, 1, 2, 2, 3]))
        return (
            draw.choice(["", "", "", "a/", "x/", "x/a/"])
            + draw.choice(["a", "a", "a", "A", "x", "ids"])
            + "".join(endings)
        )

    return sorted({name() for _ in range(draw.randint(2, 9))})


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    top = tmp_path_factory.mktemp("names")
    (top / "case").touch()
    if (top / "CASE").exists():
        pytest.skip("needs a file system that tells a from A")
    return {folder_of(top / str(seed), names): names for seed in range(100) for names in [awkward_names(seed)]}


def exported_and_imported(folder, cache):
    """Each imported id's number. That of its file stands in for a video's features."""
    videos = find_videos(folder)
    rows = [StoredVideo(file_digest(path), np.full((1, 1), int(path.read_text()))) for path in videos.values()]
    Store(cache, Identity("numbers", 1, "", "", 1)).write(rows, "fp32")
    export_features("numbers", None, videos, cache / "out.h5", cache)
    store = Store(cache, import_features([cache / "out.h5"], "again", [1], cache).identities[0])
    return {video: int(store.read(video).item()) for video in store.places}


def test_three_files_whose_names_run_into_one_another(tmp_path):
    folder = folder_of(tmp_path / "videos", [*CLASH, "b.mp4"])
    assert list(find_videos(folder)) == [*CLASH, "b"]
    assert list(sidecar_names(find_library(folder).places).values()) == [*CLASH, "b"]
    assert exported_and_imported(folder, tmp_path) == {"a.mov": 0, "a.mov.mp4": 1, "a.mp4": 2, "b": 3}


def test_every_file_has_an_id_and_folders_without_a_clash_keep_theirs(folders):
    clashes = 0
    for folder, names in folders.items():
        found, stems = find_videos(folder), Counter(Path(name).stem for name in names)
        assert sorted(found.values()) == sorted(folder / name for name in names)
        plain = {Path(name).stem if stems[Path(name).stem] == 1 else name: folder / name for name in names}
        assert found == plain or len(plain) < len(names)
        clashes += len(plain) < len(names)
    assert clashes >= 5


def test_every_file_has_outputs_of_its_own_and_its_caption_comes_back_to_it(folders, tmp_path):
    for folder, names in folders.items():
        places = find_library(folder).places
        for written in (
            sidecar_names(places),
            sidecar_names(find_library(folder).places_for(tmp_path)),
        ):
            assert len(set(written.values())) == len(names), names
        with (tmp_path / "captions.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("video", "caption"), *((name, f"of {name}") for name in names)])
        clips = load_dataset([tmp_path / "captions.csv"], folder).clips.values()
        assert {clip.path: clip.captions for clip in clips} == {folder / name: (f"of {name}",) for name in names}


def test_every_video_survives_export_and_import(folders, tmp_path):
    for folder, names in list(folders.items())[:12]:
        assert sorted(exported_and_imported(folder, tmp_path / folder.name).values()) == list(range(len(names))), names


def test_an_id_that_hdf5_cannot_hold_is_escaped(tmp_path):
    folder = folder_of(tmp_path / "videos", ["x.mp4", "x/c.mp4", "y/c.mp4", os.fsdecode(b"caf\xe9.mp4")])
    assert exported_and_imported(folder, tmp_path) == {"x": 0, "x/c": 1, "y/c": 2, "caf%E9": 3}
    with h5py.File(tmp_path / "out.h5") as file:
        assert (sorted(file), file["x%2Fc.mp4"].attrs["id"]) == (["caf%E9", "x", "x%2Fc.mp4", "y"], "x/c.mp4")


def test_imported_files_keep_an_extension_that_tells_them_apart(tmp_path):
    for name in [*CLASH, "b.mp4", "ids"]:
        np.save(tmp_path / f"{name}.npy", np.ones((2, 3)))
    (identity,) = import_features([tmp_path], "mine", [2], tmp_path / "cache").identities
    assert sorted(Store(tmp_path / "cache", identity).places) == [*CLASH, "b", "ids"]
    np.save(tmp_path / "b.npy", np.ones((2, 3)))
    with pytest.raises(InputError, match="b is also in"):
        import_features(sorted(tmp_path.glob("*.npy")), "other", [2], tmp_path / "cache")


def test_an_id_that_ends_like_a_video_finds_the_file_whose_stem_it_is():
    files = {name: [name] for name in ("a.mp4", "a.mov.mp4")}
    assert match_ids({"a.mov": ["a.mov"], "a": ["a"]}, files) == {"a.mov": ["a.mov.mp4"], "a": ["a.mp4"]}


def test_a_path_through_a_link_is_not_its_namesake_and_a_file_given_twice_is_one(tmp_path, monkeypatch):
    monkeypatch.chdir(folder_of(tmp_path, ["a.mp4", "far/a.mp4", "far/in/b.mp4"]))
    Path("link").symlink_to("far/in")
    places = find_library(["a.mp4", "link/../a.mp4", tmp_path / "a.mp4"]).places
    assert places == {Path("a.mp4"): Path("a.mp4"), Path("link/../a.mp4"): Path("a-2.mp4")}


def test_a_span_and_a_video_of_its_name_keep_all_their_captions(tmp_path):
    (tmp_path / "c.csv").write_text("video,start,end,caption\na,1,2,one\na@1-2,,,two\na,2,3,three\n")
    dataset = load_dataset([tmp_path / "c.csv"], None)
    assert {clip.id: clip.captions for clip in dataset.clips.values()} == {"a@1-2": ("one", "two"), "a@2-3": ("three",)}
    assert "Clips that have one id, and are taken for one (1): a@1-2." in dataset.notes


def test_the_clips_of_two_files_with_one_stem_get_subtitles_of_their_own(tmp_path):
    rows = [{"clip_id": f"c{n}", "video": name, "start": 1, "end": 2, "caption": name} for n, name in enumerate(CLASH)]
    (tmp_path / "c.json").write_text(json.dumps(rows))
    write_subtitles([tmp_path / "c.json"], DataSettings(), tmp_path / "out", "srt", overwrite=False)
    written = {path.name: path.read_text().split()[-1] for path in (tmp_path / "out").glob("*.srt")}
    assert written == {f"{name}.reelcap.srt": name for name in CLASH}
