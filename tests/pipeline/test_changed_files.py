"""Nothing is kept under the digest of a file that was replaced between being hashed and being read."""

import os
import shutil
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from reelcap.data import changes, digests
from reelcap.data.changes import CHANGED, unchanged
from reelcap.data.digests import file_digest, file_digests, hashed_files
from reelcap.data.errors import InputError
from reelcap.data.store.identity import stored_identities
from reelcap.data.video.decode import decode
from reelcap.data.video.grid import Windows
from reelcap.data.video.messages import DecodeRequest, Done, End, Failed
from reelcap.pipeline.captioning import driver
from reelcap.pipeline.captioning.remembered import recall_without_hashing
from reelcap.pipeline.features import build, importing, networks
from reelcap.pipeline.features.checked_dataset import fitted_dataset
from reelcap.pipeline.features.groups import extract_group
from reelcap.pipeline.features.identity import Stream, identify
from reelcap.pipeline.features.plan import plan
from reelcap.pipeline.model_folder.identity import model_as_output
from reelcap.pipeline.runs import stages
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.storage.readings import picture_spans, video_readings
from reelcap.pipeline.training import initialise
from tests.support.checkpoints import write_seeded
from tests.support.commands import each_video, request_for
from tests.support.videos import write_video

SETTINGS = ExtractSettings(device="cpu", workers=1)
RUNS = Path(__file__).parents[1] / "release/b20428d/runs"


class Swap:
    """`path` leads to a video of 1 s, and while it is `swapped` to one of 2 s. Both are older than any digest."""

    def __init__(self, folder, how):
        self.how, self.first, self.other = how, folder / "first/a.mp4", folder / "other/a.mp4"
        self.contents = [
            write_video(path, seconds).read_bytes() for path, seconds in ((self.first, 1), (self.other, 2))
        ]
        self.link = folder / "link"
        self.path = {"link": self.link, "linked folder": self.link / "a.mp4"}.get(how, self.first)
        if "link" in how:
            self.toggle()

    def toggle(self):
        if "link" in self.how:
            target = self.other if self.path.resolve() == self.first.resolve() else self.first
            self.link.unlink(missing_ok=True)
            self.link.symlink_to(target if self.how == "link" else target.parent)
        elif self.how == "writing":
            self.contents.reverse()
            self.first.write_bytes(self.contents[0])
        else:
            one, other = (path if self.how == "rename" else path.parent for path in (self.first, self.other))
            aside = one.rename(one.with_name("aside"))
            other.rename(one)
            aside.rename(other)

    @contextmanager
    def swapped(self):
        self.toggle()
        yield
        self.toggle()


@pytest.fixture(params=["writing", "rename", "link", "folder", "linked folder"])
def swap(request, tmp_path):
    return Swap(tmp_path, request.param)


def before_calling(monkeypatch, module, name, change):
    function = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: (change(), function(*given))[1])


def test_a_replaced_video_leaves_its_copy_no_caption(swap, tmp_path, monkeypatch):
    request, copy = request_for(RUNS / "sbat", tmp_path), Path(shutil.copy(swap.path, tmp_path / "copy.mp4"))
    with monkeypatch.context() as changed:
        before_calling(changed, driver, "_kept_loaded", swap.toggle)
        (replaced,) = each_video(request, [swap.path])
    assert (replaced.parts, replaced.failures[0].reason) == ([], CHANGED)
    assert [one.parts[0].end_seconds for one in each_video(request, [copy, swap.path])] == [1, 2]
    assert [one.parts[0].end_seconds for one in recall_without_hashing(request, [copy, swap.path])] == [1, 2]


def test_a_replaced_video_gets_no_features_length_or_kinds(swap, tmp_path):
    files = hashed_files([swap.path], tmp_path)
    (group,) = plan({"a": swap.path}, [Stream("log-mel", 2)], SETTINGS, tmp_path).groups
    readings = {swap.path: group.videos[0].reading}
    with swap.swapped():
        assert [failure.reason for failure in extract_group(group, SETTINGS, tmp_path).failed] == [CHANGED]
        assert picture_spans(readings, tmp_path, SETTINGS) == {}
        assert video_readings(files, tmp_path / "new", SETTINGS) == ({}, {swap.path: CHANGED})
    assert not list(tmp_path.glob("features/*/*.h5")) and not list(tmp_path.glob("refusals/*/*"))
    assert picture_spans(readings, tmp_path, SETTINGS) == {
        swap.path: pytest.approx((0, 1))
    }  # put back before it was read


def test_a_video_that_is_swapped_and_put_back_while_it_is_decoded_fails(swap, tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "GLANCE_SECONDS", 0)
    request = DecodeRequest(swap.path, (Windows(2),), hashed=hashed_files([swap.path], tmp_path)[swap.path])
    ticks = iter([swap.toggle, swap.toggle])
    messages = list(decode(request, lambda: next(ticks, lambda: None)()))
    assert messages[-1] == Failed(CHANGED) and not any(isinstance(message, End) for message in messages)


def test_a_video_that_was_only_touched_is_read(tmp_path):
    files = hashed_files([path := write_video(tmp_path / "a.mp4")], tmp_path)
    os.utime(path, (0, 0))
    assert list(decode(DecodeRequest(path, hashed=files[path])))[-1] == Done()


def test_a_file_that_is_swapped_just_as_it_is_hashed_is_not_remembered(swap, tmp_path, monkeypatch):
    true = file_digest(swap.path)
    with monkeypatch.context() as changed:
        before_calling(changed, digests, "hash_file", swap.toggle)
        assert hashed_files([swap.path], tmp_path)[swap.path].state == ()
    swap.toggle()
    assert file_digests([swap.path], tmp_path) == {swap.path: true}


def test_a_link_to_another_file_of_the_same_size_and_times_is_hashed_again(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_state", lambda status: (1, 1, 1, status.st_ino))
    for name in "ab":
        (tmp_path / name).write_text(name)
        (link := tmp_path / "link").unlink(missing_ok=True)
        link.symlink_to(name)
        assert file_digests([link], tmp_path) == {link: file_digest(tmp_path / name)}


@pytest.mark.parametrize("how", ["writing", "rename", "link", "linked folder"])
def test_a_watched_file_that_is_put_back_has_still_changed(how, tmp_path):
    file_digests([(swap := Swap(tmp_path, how)).path], tmp_path)
    with pytest.raises(InputError, match=CHANGED), unchanged([swap.path]), swap.swapped():
        pass


def test_a_replaced_checkpoint_makes_no_network(tmp_path, monkeypatch):
    stream, weights = Stream("resnet18.a1_in1k", 2), write_seeded("resnet18.a1_in1k", tmp_path)
    settings = ExtractSettings(device="cpu", weights={stream.name: str(weights)})
    identity, copy = identify(stream, settings, tmp_path), shutil.copy(weights, tmp_path / "copy")
    monkeypatch.setattr(networks, "_loaded", {})
    before_calling(monkeypatch, build, "read_checkpoint", partial(shutil.copy, copy, weights))
    for use in (partial(identify, stream), partial(networks.load_network, identity)):
        with pytest.raises(InputError, match=CHANGED):
            use(settings, tmp_path)


def test_replaced_word_vectors_leave_no_model_and_no_checkpoint(tiny, tmp_path, monkeypatch):
    (vectors := tmp_path / "vectors.txt").write_text("clock" + " 1" * 16 + "\n")
    before_calling(monkeypatch, initialise, "read_vectors", partial(vectors.write_text, "clock" + " 2" * 16 + "\n"))
    with pytest.raises(InputError, match=f"vectors.txt: {CHANGED}"):
        stages.train(tiny.settings(f"words.vectors={vectors}", "machine.checkpoint_seconds=0"), tiny.corpus, tiny.cache)
    assert not list(tiny.cache.glob("stages/*/*"))


def test_a_replaced_model_captions_and_predicts_nothing(tiny, tmp_path):
    (run := tmp_path / "run").symlink_to(RUNS / "sbat")
    request, model = request_for(run, tiny.cache), model_as_output(run, tiny.cache)
    run.unlink()
    run.symlink_to(RUNS / "tdam")
    with pytest.raises(InputError, match=CHANGED):
        each_video(request, [tiny.videos / "clip00.mp4"])
    with pytest.raises(InputError, match=CHANGED):
        stages.predict(tiny.settings(), tiny.corpus, model, ["test"], tiny.cache)
    assert not list(tiny.cache.glob("stages/*/*")) and not list(tiny.cache.glob("captions/*/*"))


def test_a_replaced_feature_file_is_not_imported(tmp_path, monkeypatch):
    np.save(path := tmp_path / "a.npy", np.ones(3))
    before_calling(monkeypatch, importing, "read_features", partial(np.save, path, np.zeros(3)))
    with pytest.raises(InputError, match=f"a.npy: {CHANGED}"):
        importing.import_features([path], "mine", [2], tmp_path / "cache")
    assert stored_identities(tmp_path / "cache") == []


def test_clips_of_a_file_that_has_not_settled_are_left_for_next_time(tmp_path, monkeypatch):
    old = write_video(tmp_path / "old.mp4")
    file_digests([old], tmp_path)  # which waits for the file system's clock
    new = write_video(tmp_path / "new.mp4")
    (tmp_path / "c.csv").write_text("video,start,end,caption\nold,0,0.5,a\nnew,0,0.5,b\nnew,0.5,1,c\n")
    monkeypatch.setattr("time.time", lambda: (old.stat().st_ctime + new.stat().st_ctime) / 2 + 60)
    dataset, hashed = fitted_dataset([tmp_path / "c.csv"], tmp_path, tmp_path, settle_seconds=60)
    assert (list(dataset.clips), list(hashed)) == (["old"], [old])
    assert dataset.notes[-1] == "Left for next time, since they may still be being copied: 1 videos."
