import hashlib
import json
import pickle
from collections import namedtuple

import h5py
import numpy as np
import pytest

from reelcap import load_settings, streams_of
from reelcap.data.errors import InputError
from reelcap.data.store.identity import stored_identities
from reelcap.data.store.store import Store
from reelcap.flows.cli.commands.features.export import export
from reelcap.flows.cli.commands.features.import_features import import_features as import_command
from reelcap.pipeline.features import exporting
from reelcap.pipeline.features.exporting import export_features
from reelcap.pipeline.features.groups import extract_group
from reelcap.pipeline.features.identity import Stream
from reelcap.pipeline.features.importing import import_features
from reelcap.pipeline.features.plan import manifest, plan
from reelcap.pipeline.features.stored import open_features
from reelcap.pipeline.settings.extract import ExtractSettings
from tests.support.videos import write_video

SETTINGS = ExtractSettings(device="cpu", workers=1)
ARRAYS = {"007": np.arange(12.0).reshape(4, 3), "-a.b_5": np.ones((4, 3))}
AT_TWO_STEPS = {"007": [[1.5, 2.5, 3.5], [7.5, 8.5, 9.5]], "-a.b_5": [[1, 1, 1], [1, 1, 1]]}


def npy_files(folder, arrays, name="{}.npy"):
    (folder / "in").mkdir(exist_ok=True)
    for video, array in arrays.items():
        np.save(folder / "in" / name.format(video), array)
    return folder / "in"


def hdf5_file(folder, arrays):
    with h5py.File(folder / "in.hdf5", "w") as file:
        file.update(arrays)
    return folder / "in.hdf5"


def npz_file(folder, arrays):
    np.savez_compressed(folder / "in.npz", **arrays)
    return folder / "in.npz"


def npz_files(folder):
    for video, array in ARRAYS.items():
        np.savez(folder / f"{video}.npz", rgb=array, flow=-array)
    return folder


def ids_file(folder):
    (folder / "ids.txt").write_bytes(b"\xef\xbb\xbf007\r\n-a.b_5\r\n\r\n")
    return folder / "ids.txt"


TABLE = np.stack(list(ARRAYS.values()))
FORMS = {
    "npy": lambda at: (npy_files(at, ARRAYS), {}),
    "npy named after the video's file": lambda at: (npy_files(at, ARRAYS, "{}.AVI.npy"), {}),
    "npy of pooled maps in half precision": lambda at: (
        npy_files(at, {video: array[None, :, :, None, None].astype("f2") for video, array in ARRAYS.items()}),
        {},
    ),
    "npy padded": lambda at: (
        npy_files(at, {video: np.pad(array, ((0, 3), (0, 0))) for video, array in ARRAYS.items()}),
        {"trim_padding": True},
    ),
    "npy of all videos": lambda at: (npy_files(at, {"all": TABLE}), {"ids_file": ids_file(at)}),
    "npz": lambda at: (npz_file(at, ARRAYS), {}),
    "npz for each video": lambda at: (npz_files(at), {"key": "rgb"}),
    "hdf5": lambda at: (hdf5_file(at, ARRAYS), {}),
    "hdf5 groups": lambda at: (hdf5_file(at, {f"{video}/c3d": array for video, array in ARRAYS.items()}), {}),
    "hdf5 of all videos": lambda at: (hdf5_file(at, {"feats": TABLE, "ids": list(ARRAYS)}), {}),
}


def features_named(name, videos, cache, steps=2):
    planned = plan(dict.fromkeys(videos), [Stream(name, steps)], SETTINGS, cache)
    features = open_features(manifest(planned, Stream(name, steps), cache), cache)
    return planned, {video: array.tolist() for video, array in features.items()}


@pytest.mark.parametrize("form", FORMS)
def test_published_forms_give_the_same_stream_with_no_videos(tmp_path, form):
    source, options = FORMS[form](tmp_path)
    import_features([source], "mine", [2], tmp_path / "cache", **options)
    planned, features = features_named("mine", [*ARRAYS, "other"], tmp_path / "cache")
    assert features == AT_TWO_STEPS and (planned.cached, planned.groups) == (2, [])
    assert [failure.video for failure in planned.failed] == ["other"]


def keyed_files(folder, endings, videos=ARRAYS):
    """As video_features writes them. Only the first ending has the features that the tests expect."""
    others = {"fps": np.array(25.0), "timestamps_ms": np.arange(4.0)}
    arrays = {video + endings[0]: array for video, array in videos.items()}
    for ending in endings[1:]:
        arrays |= {video + ending: others.get(ending[1:], -array) for video, array in videos.items()}
    return npy_files(folder, arrays)


@pytest.mark.parametrize(
    ("endings", "key"),
    [
        (["_rgb", "_flow", "_fps", "_timestamps_ms"], "rgb"),
        (["_flow", "_rgb"], "flow"),
        (["-audio", "-video"], "audio"),
        (["_RGB"], "rgb"),
        (["_clip", "_fps", "_timestamps_ms"], None),
        (["_vggish"], None),
    ],
)
def test_a_key_at_the_end_of_file_names_is_no_part_of_the_ids(tmp_path, endings, key):
    imported = import_features([keyed_files(tmp_path, endings)], "mine", [2], tmp_path, key=key)
    assert imported.videos == 2 and features_named("mine", ARRAYS, tmp_path)[1] == AT_TWO_STEPS


@pytest.mark.parametrize(
    ("endings", "key", "message"),
    [
        (["_rgb", "_flow"], None, r"several files \(flow, rgb\). Choose one with --key"),
        (["_raft", "_resnet", "_fps"], None, r"several files \(raft, resnet\)"),
        (["_rgb", "_flow", "_fps"], "rbg", "no file such as NAME_rbg.npy. Give --key flow or rgb"),
        ([""], "rgb", "Leave out --key"),
    ],
)
def test_files_of_several_keys_are_never_taken_for_several_videos(tmp_path, endings, key, message):
    with pytest.raises(InputError, match=message):
        import_features([keyed_files(tmp_path, endings)], "mine", [2], tmp_path, key=key)


def test_videos_whose_names_only_look_like_keys_keep_them(tmp_path):
    videos = dict.fromkeys(["camera1_rgb", "river_flow", "intro_clip", "run_60_fps", "demo_s3d"], ARRAYS["007"])
    import_features([npy_files(tmp_path, videos)], "mine", [2], tmp_path)
    assert features_named("mine", videos, tmp_path)[1].keys() == videos.keys()


def test_one_video_with_a_key_needs_no_list_of_ids(tmp_path):
    folder = keyed_files(tmp_path, ["_rgb", "_flow"], {"007": ARRAYS["007"]})
    assert import_features([folder], "mine", [2], tmp_path, key="rgb").videos == 1


def test_one_vector_a_video_stands_for_every_step(tmp_path):
    import_features([npy_files(tmp_path, {"a": np.array([1, 2, 3])})], "mine", [2], tmp_path)
    assert features_named("mine", ["a"], tmp_path)[1] == {"a": [[1, 2, 3], [1, 2, 3]]}


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones((3, 4)), "one width"),
        (np.ones((4, 36, 3)), r"not \(time, width\)"),
        (np.full((4, 3), np.nan), "not finite"),
        (np.full((4, 3), 1e300), "not finite"),
        (np.ones((0, 3)), "no numbers"),
        (np.array(["text"]), "no numbers"),
        (np.array([{}], object), "never loaded"),
    ],
)
def test_a_bad_array_is_named_and_nothing_is_imported(tmp_path, array, cause):
    with pytest.raises(InputError, match=rf"z\.npy.*{cause}"):
        import_features([npy_files(tmp_path, ARRAYS | {"z": array})], "mine", [2], tmp_path / "cache")
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["digests"]


def test_a_pickle_is_not_loaded(tmp_path):
    (tmp_path / "features.pkl").write_bytes(pickle.dumps(ARRAYS["007"]))
    with pytest.raises(InputError, match="never loaded"):
        import_features([tmp_path / "features.pkl"], "mine", [2], tmp_path)


def test_what_is_ambiguous_is_refused(tmp_path):
    with pytest.raises(InputError, match="--key"):
        import_features([npz_files(tmp_path)], "mine", [2], tmp_path / "cache")
    with pytest.raises(InputError, match="also in"):
        import_features([hdf5_file(tmp_path, ARRAYS), npz_file(tmp_path, ARRAYS)], "mine", [2], tmp_path / "cache")
    with pytest.raises(InputError, match="my-c3d"):
        import_features([tmp_path / "in.npz"], "c3d", [2], tmp_path / "cache")


def test_other_features_under_one_name_need_overwrite_and_get_a_new_identity(tmp_path):
    import_features([npy_files(tmp_path, ARRAYS)], "mine", [2], tmp_path)
    with pytest.raises(InputError, match="--steps 4"):
        features_named("mine", ARRAYS, tmp_path, steps=4)
    import_features([tmp_path / "in"], "mine", [4], tmp_path)
    before = stored_identities(tmp_path)
    assert len(before) == 2
    changed = npy_files(tmp_path, {"007": np.zeros((1, 3))})
    with pytest.raises(InputError, match="--overwrite"):
        import_features([changed], "mine", [2], tmp_path)
    assert features_named("mine", ARRAYS, tmp_path)[1] == AT_TWO_STEPS
    import_features([changed], "mine", [2], tmp_path, overwrite=True)
    (after,) = stored_identities(tmp_path)
    assert after not in before and not Store(tmp_path, after).read("007").any()


def test_an_export_says_how_it_was_made_and_imports_again(tmp_path, capsys):
    videos = {name: write_video(tmp_path / "videos" / f"{name}.mp4", sound=name == "007") for name in ARRAYS}
    planned = plan(videos, [Stream("log-mel", 2)], SETTINGS, tmp_path)
    extract_group(planned.groups[0], SETTINGS, tmp_path)
    expected = open_features(manifest(planned, Stream("log-mel", 2), tmp_path), tmp_path)
    write_video(tmp_path / "videos" / "later.mp4", seed=5)
    out = tmp_path / "out.h5"
    export("log-mel", out, tmp_path / "videos", cache=tmp_path, json=True)
    assert json.loads(capsys.readouterr().out) == {"out": str(out), "videos": 2, "missing": ["later"]}
    with h5py.File(out) as file:
        assert [file.attrs[name] for name in ("name", "steps", "precision", "seeded")] == ["log-mel", 2, "fp32", False]
        assert file["007"].attrs["video_sha256"] == hashlib.sha256(videos["007"].read_bytes()).hexdigest()
        assert file["007"].attrs["has_sound"] and not file["-a.b_5"].attrs["has_sound"]
    import_command([out], "again", [2], cache=tmp_path / "other")
    assert features_named("again", ARRAYS, tmp_path / "other")[1] == {v: a.tolist() for v, a in expected.items()}


def test_an_export_that_cannot_be_made_says_why(tmp_path, monkeypatch):
    import_features([npy_files(tmp_path, ARRAYS)], "mine", [2, 4], tmp_path)
    out = tmp_path / "out.h5"
    with pytest.raises(InputError, match="Give --steps"):
        export_features("mine", None, None, out, tmp_path)
    with pytest.raises(InputError, match="It holds mine at 2 steps"):
        export_features("yours", None, None, out, tmp_path)
    assert export_features("mine", 4, None, out, tmp_path).videos == 2
    before = out.read_bytes()
    with pytest.raises(InputError, match="--overwrite"):
        export_features("mine", 2, None, out, tmp_path)
    monkeypatch.setattr(exporting.shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(100))
    with pytest.raises(OSError, match="No space"):
        export_features("mine", 2, None, out, tmp_path, overwrite=True)
    assert out.read_bytes() == before


def test_imports_are_found_by_a_clips_other_names_but_never_by_a_guess(tmp_path):
    arrays = {name: np.full((2, 1), value) for value, name in enumerate(["-4wsu_5_15", "b", "c", "twin", "7"])}
    import_features([npy_files(tmp_path, arrays)], "mine", [1], tmp_path)
    videos = dict.fromkeys(["vid1", "day1/b", "day1/twin", "day2/twin", "vid7"]) | {"vid3": tmp_path / "c.avi"}
    planned = plan(videos, [Stream("mine", 1)], SETTINGS, tmp_path, aliases={"vid1": ["-4wsu_5_15"]})
    features = open_features(manifest(planned, Stream("mine", 1), tmp_path), tmp_path)
    assert {video: array.item() for video, array in features.items()} == {"vid1": 0, "day1/b": 1, "vid3": 2}
    assert [failure.video for failure in planned.failed] == ["day1/twin", "day2/twin", "vid7"]


def test_an_export_below_a_file_names_that_file(tmp_path):
    (tmp_path / "notes").touch()
    with pytest.raises(InputError, match="notes: is a file"):
        export("mine", tmp_path / "notes" / "out.h5", cache=tmp_path)


def test_forgetting_the_videos_is_told_before_any_weights_are_sought(tmp_path):
    with pytest.raises(InputError, match=r"No videos were given, and c3d is computed from them.*--videos"):
        plan({"a": None}, [Stream("c3d", 2)], SETTINGS, tmp_path)


def test_rows_of_zeros_at_the_end_are_refused_until_the_user_says_what_they_are(tmp_path):
    np.savez(tmp_path / "f.npz", a=[[2.0], [4], [0], [0]], silent=np.zeros((4, 1)))
    with pytest.raises(InputError, match=r"a ends in rows of zeros\. Add --trim-padding .* or --keep-zeros"):
        import_features([tmp_path / "f.npz"], "mine", [2], tmp_path)
    for trim, expected in ((True, [[2], [4]]), (False, [[3], [0]])):
        imported = import_features([tmp_path / "f.npz"], "mine", [2], tmp_path, trim_padding=trim, overwrite=True)
        assert Store(tmp_path, imported.identities[0]).read("a").tolist() == expected


def test_whole_frame_leaves_an_imported_stream_usable(tmp_path):
    imported = import_features([npy_files(tmp_path, ARRAYS)], "mine", [2], tmp_path)
    changes = ["streams.image=mine", "streams.motion=", "streams.sound=", "whole_frame=true"]
    (stream,) = streams_of(load_settings("tiny", changes))
    assert plan(dict.fromkeys(ARRAYS), [stream], SETTINGS, tmp_path).identities[stream] == imported.identities[0]
