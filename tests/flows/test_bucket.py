"""Datasets, runs and the remote cache in a bucket of a real SeaweedFS."""

import json
import shutil
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import reelcap
from reelcap.data.addresses import Address
from reelcap.data.errors import InputError
from reelcap.flows import main
from reelcap.pipeline.runs.remote_folder import claimed_anywhere
from reelcap.pipeline.storage.remote import bucket, remote_cache
from reelcap.pipeline.storage.remote.stage_mirror import StageMirror
from reelcap.pipeline.storage.sealed import Stage
from tests.support.commands import command
from tests.support.no_server import leave_out_prefect
from tests.support.seaweedfs import BUCKET, WEED, proxy_before, seaweedfs
from tests.support.services import eventually, started
from tests.support.tiny_dataset import FOUR_GROUPS, TinyDataset
from tests.support.videos import write_video

pytest.importorskip("s3fs")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not WEED, reason="needs SeaweedFS, which .ci/services installs")]
QUICK = ["train.epochs=1", "score.meteor=false"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as one:
        yield one


@dataclass
class Lab:
    """A prefix that holds the tiny dataset, and machines that reach it through a proxy."""

    root: str
    files: object
    proxy: object
    dataset: TinyDataset
    folder: Path

    def __truediv__(self, name):
        return f"{self.root}/{name}"

    def run(self, *overrides, machine="a", out="out", flow=main.end_to_end, **options):
        data = [self / "captions.csv"], self / "videos", self / out
        return flow(str(self.dataset.preset), *data, [*QUICK, *overrides], self.folder / machine, **options)

    def extract(self, machine="a", videos=None, **options):
        videos = videos or self / "videos"
        return main.extract(str(self.dataset.preset), videos, [FOUR_GROUPS], self.folder / machine, **options)

    def downloads(self):
        """How often each video has been downloaded since this was last asked."""
        counts = Counter(key.rpartition("/")[2] for key in self.proxy.keys("GET", "/videos/"))
        self.proxy.requests.clear()
        return counts


@pytest.fixture
def lab(server, dataset, tmp_path, monkeypatch):
    leave_out_prefect(monkeypatch)
    monkeypatch.delenv(remote_cache.VARIABLE, raising=False)
    monkeypatch.setenv("REELCAP_CACHE", str(tmp_path / "default-cache"))
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")  # so that what is retried is retried by Reelcap
    monkeypatch.setattr(bucket, "RETRY_SECONDS", (0, 0, 0))
    with proxy_before(server) as proxy:
        for name, value in server.variables(proxy.server_port).items():
            monkeypatch.setenv(name, value)
        lab = Lab(f"s3://{BUCKET}/{uuid.uuid4().hex[:8]}", server.files(), proxy, dataset, tmp_path)
        lab.files.put(f"{dataset.videos}/", lab / "videos/", recursive=True)
        lab.files.put_file(dataset.captions, lab / "captions.csv")
        yield lab


def counts(extraction):
    return extraction.extracted, extraction.cached, len(extraction.failed)


def forbid_work(monkeypatch):
    def run(stage, work):
        assert stage.output(), f"{stage.folder.name} was run"
        return stage.output()

    monkeypatch.setattr(Stage, "run", run)


def test_a_second_machine_repeats_nothing_and_the_model_is_that_of_local_files(lab, server, monkeypatch):
    monkeypatch.setenv(remote_cache.VARIABLE, lab / "cache")
    first = lab.run(FOUR_GROUPS)[""]
    assert first.folder == lab / "out"
    assert lab.downloads() == {path.name: 1 for path in lab.dataset.videos.iterdir()}

    forbid_work(monkeypatch)
    assert lab.run(machine="b", out="again")[""].scores == first.scores
    listed = Counter(key for key in lab.proxy.keys("LIST") if "/again/" not in key)
    assert set(listed.values()) == {1}
    assert not lab.downloads()
    for name in ("model/weights.safetensors", "metrics.json"):
        assert lab.files.cat_file(lab / f"again/{name}") == lab.files.cat_file(lab / f"out/{name}")
    assert lab.files.find(lab / "again/tensorboard")
    assert b"data:image/jpeg" in lab.files.cat_file(lab / "again/report.html")

    local = lab.dataset.captions, lab.dataset.videos, lab.folder / "out"
    assert main.end_to_end(lab.dataset.preset, *local, QUICK, lab.folder / "c")[""].scores == first.scores
    stored = lab.files.cat(lab.files.find(lab.root))
    written = [path.read_bytes() for path in lab.folder.rglob("*") if path.is_file()]
    assert not any(server.secret.encode() in content for content in [*stored.values(), *written])
    assert not any(name.endswith(".pt") or "/records/" in name for name in stored)


def test_an_import_is_mirrored_and_its_name_keeps_one_meaning(lab):
    def import_on_a(seed):
        (folder := lab.folder / f"arrays{seed}").mkdir()
        random = np.random.default_rng(seed)
        for video in lab.dataset.videos.iterdir():
            np.save(folder / video.stem, random.random((4, 8)))
        options = ["--name", "mine", "--steps", 4, "--overwrite", "--cache", lab.folder / "a"]
        assert command("import", folder, *options).exit_code == 0

    only_mine = ["steps=4", "streams.image=mine", "streams.motion=", "streams.sound="]
    import_on_a(0)
    first = lab.run(*only_mine, remote_cache=lab / "cache")[""]
    import_on_a(1)
    with pytest.raises(InputError, match="has other features that were imported as mine"):
        lab.run(*only_mine, out="changed", remote_cache=lab / "cache")
    assert lab.run(*only_mine, machine="b", out="again", remote_cache=lab / "cache")[""].scores == first.scores


def test_the_disk_holds_two_groups_of_videos_at_most(lab):
    held = []
    lab.proxy.spoil = lambda request: held.append(len(list(lab.folder.glob("a/scratch/*/*/*.mp4"))))
    (lab.folder / "a/scratch/killed").mkdir(parents=True)
    with pytest.MonkeyPatch.context() as changed:
        changed.setattr("reelcap.flows.chains.most_tasks", lambda *_: nullcontext(1))
        assert counts(lab.extract()) == (12, 0, 0)
    assert 3 < max(held) <= 6
    assert not list(lab.folder.glob("a/scratch/*"))


def test_jobs_with_no_shared_disk_divide_the_work(lab, monkeypatch):
    cache = lab / "cache"
    jobs = [lab.extract(f"job{index}", shard=f"{index}/2", remote_cache=cache) for index in range(2)]
    assert sum(job.extracted for job in jobs) == 12
    assert set(lab.downloads().values()) == {1}
    (lab.folder / "mine.toml").write_text("seeds = [1, 2]\n[rows]\nplain = {}")
    sweep = ["sweep", lab.folder / "mine.toml", "--preset", lab.dataset.preset, "--remote-cache", cache]
    sweep += ["--videos", lab / "videos", "--captions", lab / "captions.csv", "--out", lab / "table"]
    sweep += [f"--set={override}" for override in QUICK]
    for index in range(2):
        assert "1 trials done" in command(*sweep, "--cache", lab.folder / f"trial{index}", f"--shard={index}/2").output
    monkeypatch.setattr("reelcap.pipeline.training.phases.Training", None)
    assert lab / "table" in command(*sweep, "--cache", lab.folder / "last").output
    assert json.loads(lab.files.cat_file(lab / "table/results.json"))["rows"][0]["name"] == "plain"
    assert not lab.downloads()


def test_a_local_copy_gives_its_features_to_a_remote_video(lab):
    assert counts(lab.extract(videos=lab.dataset.videos, remote_cache=lab / "cache")) == (12, 0, 0)
    assert counts(lab.extract("b", remote_cache=lab / "cache")) == (0, 12, 0)
    assert len(lab.downloads()) == 12  # only to find their digests
    assert counts(lab.extract("b", remote_cache=lab / "cache", redo="extract")) == (12, 0, 0)


def test_redo_reaches_the_other_machines(lab):
    cache = lab / "cache"
    lab.run(flow=main.train, remote_cache=cache)
    lab.run(flow=main.train, machine="b", remote_cache=cache, redo="train")
    (seal,) = lab.folder.glob("b/stages/train-*/stage.json")
    lab.run(flow=main.train, remote_cache=cache)
    assert (lab.folder / "a" / seal.relative_to(lab.folder / "b")).read_bytes() == seal.read_bytes()

    redone = lab.extract("c", remote_cache=cache, redo="extract")
    assert counts(redone) == (12, 0, 0)
    for machine in ("a", "d"):
        found = lab.extract(machine, remote_cache=cache)
        assert counts(found) == (0, 12, 0)
        for stream, manifest in found.manifests.items():
            assert len(manifest.value.editions) == 12
            assert manifest.value.editions == redone.manifests[stream].value.editions


def test_damage_in_the_bucket_is_found_and_repaired(lab, monkeypatch):
    cache = lab / "cache"
    lab.run(flow=main.train, remote_cache=cache)
    weights = lab.files.cat_file(lab / "out/model/weights.safetensors")
    for pattern in ("store/features/log-mel*/*.h5", "stages/train-*/*/stages/*/weights.safetensors"):
        (name,) = lab.files.glob(f"{cache}/v1/{pattern}")
        content = lab.files.cat_file(name)
        lab.files.pipe_file(name, content[:-1] + bytes([content[-1] ^ 1]))
    lab.downloads()
    lab.run(flow=main.train, machine="b", out="repaired", remote_cache=cache)
    assert len(lab.downloads()) == 12
    forbid_work(monkeypatch)
    lab.run(flow=main.train, machine="c", out="after", remote_cache=cache)
    assert not lab.downloads()
    assert lab.files.cat_file(lab / "after/model/weights.safetensors") == weights


def test_workers_that_race_on_a_stage_all_end_with_one_whole_result(lab):
    ready = threading.Barrier(6)

    def work(worker):
        stage = Stage.of("train", 1, lab.folder / str(worker))
        mirror = StageMirror(Address(lab / "stages"), lab.folder / str(worker))
        mirror.pull(stage)
        stage.run(lambda folder: [(folder / name).write_text(str(worker)) for name in ("one", "two")])
        ready.wait()
        mirror.push(stage)
        return {(stage.output().folder / name).read_text() for name in ("one", "two")}

    with ThreadPoolExecutor(6) as threads:
        assert len(set().union(*threads.map(work, range(6)))) == 1
    assert len(lab.files.find(lab / "stages")) == 4  # the winner's seal and three files


@pytest.mark.parametrize("name", ["stages/{stage}/checkpoint.pt", "records/{stage}", "stages/{stage}/../../x"])
def test_a_seal_cannot_bring_a_pickle_or_a_file_for_another_place(lab, name):
    stage = Stage.of("train", 1, lab.folder / "a")
    name = name.format(stage=stage.folder.name)
    lab.files.pipe_file(lab / f"{stage.folder.name}/try/{name.replace('../', '')}", b"")
    empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    seal = {"version": 1, "attempt": "try", "files": {name: empty}}
    lab.files.pipe_file(lab / f"{stage.folder.name}/1-stage.json", json.dumps(seal).encode())
    StageMirror(Address(lab.root), lab.folder / "a").pull(stage)
    assert not [path for path in lab.folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("fault", [503, "cut"])
def test_every_request_may_fail_once(lab, fault):
    tries = Counter()

    def spoil(request):
        tries[request] += 1
        return fault if tries[request] == 1 else None

    lab.proxy.spoil = spoil
    assert not lab.run(remote_cache=lab / "cache")[""].failed
    assert reelcap.load(lab / "out").caption(lab.dataset.videos / "clip00.mp4")


def test_an_outage_ends_the_run_and_refuses_no_video(lab):
    lab.proxy.spoil = lambda request: 503 if request.key.endswith("clip07.mp4") else None
    with pytest.raises(InputError, match=r"clip07\.mp4: the store does not answer"):
        lab.extract()
    lab.proxy.spoil = lambda request: None
    assert counts(lab.extract()) == (6, 6, 0)


def test_a_video_that_is_replaced_or_removed_gives_no_stale_features(lab):
    write_video(lab.folder / "other.mp4", seed=99)
    changes = {
        ("HEAD", "clip00.mp4"): lambda key: lab.files.put_file(lab.folder / "other.mp4", key),
        ("GET", "clip01.mp4"): lambda key: lab.files.put_file(lab.folder / "other.mp4", key),
        ("HEAD", "clip02.mp4"): lab.files.rm_file,
    }

    def spoil(request):
        if change := changes.pop((request.method, Path(request.key).name), None):
            change(request.key)

    lab.proxy.spoil = spoil
    failed = lab.extract().failed
    assert [failure.path for failure in failed] == [lab / f"videos/clip0{number}.mp4" for number in range(3)]
    assert ["changed" in failure.reason for failure in failed] == [True, True, False]

    lab.files.put_file(lab.folder / "other.mp4", lab / "videos/clip03.mp4")
    again = lab.extract()
    assert counts(again) == (3, 8, 0)
    keys = next(iter(again.manifests.values())).value.videos
    assert keys["clip00"] == keys["clip01"] == keys["clip03"] != keys["clip04"]


def test_odd_keys_and_a_broken_video(lab):
    clip = (lab.dataset.videos / "clip00.mp4").read_bytes()
    names = ["a b+c%20#?.mp4", "[x]*.mp4", "été/片.mp4", "A.mp4", "a.mp4", "x" * 240 + ".mp4"]
    lab.files.pipe({lab / f"odd/{name}": clip for name in [*names, ".hidden.mp4", "@eaDir/b.mp4"]})
    lab.files.pipe({lab / "odd/broken.mp4": b"no video", lab / "odd-too/b.mp4": clip})
    lab.files.call_s3("put_object", Bucket=BUCKET, Key=(lab / "odd/folder.mp4/").partition(f"{BUCKET}/")[2])
    for machine in "ab":
        lab.proxy.requests.clear()
        result = lab.extract(machine, lab / "odd", remote_cache=lab / "cache")
        assert result.extracted + result.cached == len(names)
        assert [failure.path for failure in result.failed] == [lab / "odd/broken.mp4"]
    assert not lab.proxy.keys("GET", "/odd/")


def test_a_listing_of_several_pages(lab):
    lab.files.pipe({lab / f"many/{number}.mp4": b"" for number in range(1001)})
    assert len(bucket.list_files(Address(lab / "many")).files) == 1001
    assert lab.proxy.keys("PAGE")


def test_copies_in_two_splits_are_found_in_new_videos(lab):
    lab.files.cp_file(lab / "videos/clip00.mp4", lab / "videos/clip11.mp4")
    with pytest.raises(InputError, match=r"two splits.*clip00 \(train\) = clip11 \(test\)"):
        lab.run()
    assert not lab.files.find(lab / "out")


def test_a_dry_run_downloads_only_a_sample_and_writes_nothing_to_the_bucket(lab, monkeypatch):
    monkeypatch.setattr("reelcap.pipeline.features.remote_groups._TRIAL_FILES", 4)
    data = "--videos", lab / "videos", "--captions", lab / "captions.csv", "--out", lab / "out"
    cost = json.loads(command("run", lab.dataset.preset, *data, "--dry-run", "--json").stdout)
    assert cost["to_extract"] == 12 and cost["seconds"] > 0
    assert not lab.proxy.keys("PUT")
    assert 0 < len(lab.downloads()) <= 4


def test_a_dataset_is_described_as_its_local_copy_is(lab):
    """Its captions are a file for each video, one has spans, and one video has none."""
    local = shutil.copytree(lab.dataset.videos, lab.folder / "videos")
    for video in sorted(local.iterdir())[2:]:
        video.with_suffix(".txt").write_text("a clock ticks")
    cues = "1\n00:00:00,000 --> 00:00:00,500\na clock\n\n2\n00:00:00,500 --> 00:09:00,000\nthe bars\n"
    (local / "clip01.srt").write_text(cues)
    lab.files.put(f"{local}/", lab / "videos/", recursive=True)

    def described(folder):
        return command("dataset", "--videos", folder, "--captions", folder, "--json").stdout

    assert "trimmed" in described(local)
    assert described(lab / "videos") == described(local).replace(str(local), lab / "videos")
    lab.downloads()
    lab.files.rm_file(lab / "videos/clip05.txt")
    assert json.loads(described(lab / "videos"))["uncaptioned"] == [lab / f"videos/clip0{n}.mp4" for n in (0, 5)]
    assert not lab.downloads()
    assert counts(lab.extract(captions=[lab / "videos"])) == (11, 0, 0)


def test_out_keeps_its_guard(lab):
    with pytest.raises(InputError, match=f"{lab / 'videos'}: holds files and is not a Reelcap run"):
        lab.run(out="videos", overwrite=True)
    with pytest.raises(InputError, match=f"{lab / 'captions.csv'}: is a file"):
        lab.run(out="captions.csv", overwrite=True)
    lab.run(flow=main.train)
    lab.files.pipe({lab / "out/notes.txt": b"mine", lab / "out/metrics.json": b"mine"})
    with pytest.raises(InputError, match=f"{lab / 'out/metrics.json'}: no run wrote this"):
        lab.run()
    lab.files.rm_file(lab / "out/metrics.json")
    lab.run()
    with pytest.raises(InputError, match="holds a run with other settings"):
        lab.run("seed=5")
    lab.files.pipe_file(lab / "out/history.json", b"edited")
    with pytest.raises(InputError, match=r"out/history\.json: is not as Reelcap wrote it"):
        lab.run()
    lab.run("seed=5", flow=main.train, overwrite=True)
    assert lab.files.cat_file(lab / "out/notes.txt") == b"mine"
    assert not lab.files.exists(lab / "out/metrics.json")


def test_two_runs_never_write_to_one_address_together(lab):
    def claim(seed):
        return claimed_anywhere(Address(lab / "out"), {"seed": seed}, ["a"], False, lab.folder)

    with pytest.raises(InputError, match="was written to during this run"), claim(1) as slow:
        slow.write(slow.path / "a", b"slow")
        with pytest.raises(InputError, match="other settings"), claim(2):
            pass
        with claim(1) as quick:
            quick.write(quick.path / "a", b"quick")
    assert lab.files.cat_file(lab / "out/a") == b"quick"


def test_a_run_at_an_address_serves_every_command(lab):
    run = lab.run()[""].folder
    clip = lab.dataset.videos / "clip10.mp4"
    (predicted, _) = json.loads(lab.files.cat_file(f"{run}/predictions.json"))
    for address in (run, f"{run}/model"):
        assert json.loads(command("caption", address, clip, "--json").stdout)[0]["caption"] == predicted["caption"]
    assert command("fetch", run).exit_code == 0
    start = lab.dataset.preset, f"--set=train.start_from={run}", "--cache"
    assert "12 cached" in command("extract", *start, lab.folder / "a", "--videos", lab / "videos").output
    command("fetch", *start, lab.folder / "offline")
    assert list(lab.folder.glob("offline/remote/**/model.json"))  # which has the revisions of the weights
    assert f"B  {run}" in command("compare", run, run, "--references", lab.dataset.captions, "--no-meteor").output

    data = "--videos", lab / "videos", "--captions", lab / "captions.csv", "--cache", lab.folder / "b"
    assert lab / "scores" in command("evaluate", run, *data, "--out", lab / "scores").output
    assert lab.files.cat_file(lab / "scores/predictions.json") == lab.files.cat_file(f"{run}/predictions.json")
    tuning = "run", f"{run}/config.toml", "--from", run, *data, "--out"
    assert command(*tuning, lab / "tuned").exit_code == 0
    assert f'start_from = "{run}"' in lab.files.cat_file(lab / "tuned/config.toml").decode()
    quick = [f"--set={override}" for override in QUICK]
    (lab.folder / "mine.toml").write_text(f'seeds = [0]\n[rows.tuned]\ntrain.start_from = "{run}"')
    command("sweep", lab.folder / "mine.toml", "--preset", lab.dataset.preset, *data, "--out", lab / "table", *quick)
    (row,) = json.loads(lab.files.cat_file(lab / "table/results.json"))["rows"]
    assert row["settings"]["train.start_from"] == run
    with pytest.raises(InputError, match="holds the model to be fine-tuned"):
        command(*tuning, run, "--overwrite")

    lab.files.cp_file(lab / "tuned/model/weights.safetensors", f"{run}/model/weights.safetensors")
    for address in (run, f"{run}/model"):
        with pytest.raises(InputError, match=f"{run}/model/weights.safetensors: damaged, or from another run"):
            reelcap.load(address).caption(clip)


def test_a_model_without_a_run_is_scored_on_remote_videos(lab, example_plugin):
    plugin = Path(__file__).parents[2] / "examples/backend.py"
    options = {"model": "main-colour", "plugins": [plugin], "overrides": ["score.meteor=false", FOUR_GROUPS]}
    remote = main.evaluate(None, lab / "captions.csv", lab / "videos", lab / "out", **options)
    assert len(lab.downloads()) == 4
    local = main.evaluate(None, lab.dataset.captions, lab.dataset.videos, lab.folder / "out", **options)
    assert remote[""].scores == local[""].scores


def test_a_model_at_an_address_loads_no_plugin_of_its_own(lab, first_run):
    run = shutil.copytree(first_run / "out/model", lab.folder / "model")
    card = json.loads((run / "model.json").read_bytes())
    del card["checksum"]
    card["plugins"] = {"theirs": {"file": "theirs.py", "digest": ""}}
    (run / "model.json").write_text(json.dumps(card))
    (run / "theirs.py").write_text("raise AssertionError('it was run')")
    lab.files.put(f"{run}/", lab / "model/", recursive=True)
    with pytest.raises(InputError, match=f"{lab / 'model'}: needs 'theirs' from the plug-in"):
        reelcap.load(lab / "model")


@pytest.mark.parametrize("option", ["--videos", "--captions", "--out", "--remote-cache"])
def test_a_bucket_that_cannot_be_used_is_one_message_before_any_work(lab, option, monkeypatch):
    def refused(address, message):
        given = {"--videos": lab.dataset.videos, "--captions": lab.dataset.captions, "--out": lab.folder / "out"}
        with pytest.raises(InputError, match=message):
            command(
                "run", lab.dataset.preset, *(f"{name}={value}" for name, value in (given | {option: address}).items())
            )
        assert not list(lab.folder.glob("default-cache/features/*"))

    refused("s3://no-such-bucket/x", "no such bucket")
    refused("s3://my bucket/x", "no bucket can have this name")
    with monkeypatch.context() as changed:
        changed.setenv("AWS_ENDPOINT_URL", f"127.0.0.1:{lab.proxy.server_port}")
        refused(lab / "x", "the endpoint is not a URL")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    refused(lab / "x", "access denied.*AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    refused(lab / "x", "no usable credentials")


def test_features_are_sent_while_others_are_extracted(lab, monkeypatch):
    monkeypatch.setattr(remote_cache, "UPLOAD_SECONDS", 0.05)

    def spoil(request):
        if request.key.endswith("clip11.mp4"):
            eventually(lambda: len(lab.files.glob(lab / "cache/v1/store/features/*/index/*")) == 6)
            return 503
        return None

    lab.proxy.spoil = spoil
    with pytest.raises(InputError, match="does not answer"):
        lab.extract(remote_cache=lab / "cache")
    lab.proxy.spoil = lambda request: None
    assert counts(lab.extract("b", remote_cache=lab / "cache")) == (3, 9, 0)


def test_workers_that_are_killed_in_mid_upload_leave_nothing_that_passes_for_whole(lab, environment, server):
    lab.run(remote_cache=lab / "cache", out="first")
    lab.files.rm(lab.files.glob(lab / "cache/v1/stages/score-*/*-stage.json"))
    environment |= server.variables(lab.proxy.server_port) | {remote_cache.VARIABLE: lab / "cache"}
    remote = TinyDataset(lab / "videos", lab / "captions.csv", lab.dataset.preset)
    program = remote.command(lab / "out", *(f"--set={override}" for override in QUICK))

    for machine, doomed in enumerate(["/scores.json", "/out/model/weights.safetensors"]):
        with started([*program, "--cache", machine], environment, lab.folder) as worker:

            def spoil(request, doomed=doomed, worker=worker):
                if request.method == "PUT" and request.key.endswith(doomed):
                    worker.process.kill()
                    return 503
                return None

            lab.proxy.spoil = spoil
            assert worker.wait() == -9, worker.output
            assert not worker.exposes(server.secret)
        with pytest.raises(InputError, match=r"not a finished run|upload has not finished"):
            reelcap.load(lab / "out")
    lab.proxy.spoil = lambda request: None
    lab.run(machine="last", remote_cache=lab / "cache")
    assert lab.files.cat_file(lab / "out/metrics.json") == lab.files.cat_file(lab / "first/metrics.json")
    assert reelcap.load(lab / "out").caption(lab.dataset.videos / "clip00.mp4")
