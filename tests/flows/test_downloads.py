"""Whole runs against a hub that changes, or that has nothing."""

import hashlib
import json
import re
import shlex
import shutil

import pytest
from safetensors.torch import load_file, save

import reelcap
from reelcap.data.errors import InputError
from reelcap.extractors import inception_i3d
from reelcap.extractors.sharded import SEEDED_KEY
from reelcap.extractors.spec import Download
from reelcap.pipeline.captioning.backends.settings import Choice, model_and_settings
from reelcap.pipeline.needs import obtain_for_trained_model
from reelcap.pipeline.tools.fetch import fetch_all
from reelcap.pipeline.weights import word_vectors
from tests.support.checkpoints import write_seeded
from tests.support.file_server import publish
from tests.support.smolvlm import write_tiny_smolvlm

NET = "test_resnet.r160_in1k"
SMALL_NET = "resnet18.a1_in1k"
OLD, NEW = "1" * 40, "2" * 40
WEIGHTS = "model.safetensors"


@pytest.fixture
def publish_net(publisher, tmp_path):
    tensors = load_file(write_seeded(NET, tmp_path / "seeded"))

    def published(commit, shift, revisions=None):
        body = save({key: value + shift for key, value in tensors.items() if key != SEEDED_KEY})
        publish(publisher[0], f"timm/{NET}", commit, {WEIGHTS: body}, revisions)
        return hashlib.sha256(body).hexdigest()

    return published


@pytest.fixture
def nothing_published(publisher, monkeypatch):
    monkeypatch.setattr(inception_i3d, "source", lambda _: Download(url=f"{publisher[1]}/i3d.pt"))
    monkeypatch.setitem(word_vectors.SOURCES, "word2vec", Download(url=f"{publisher[1]}/vectors.gz"))


def revisions_of(run):
    return json.loads((run / "model" / "model.json").read_bytes())["revisions"]


def refusal(command, *arguments, **options):
    """The names that the message lists, its fetch commands, and the overrides of its stand-in."""
    with pytest.raises(InputError, match=r"^Could not get these weights") as refused:
        command(*arguments, **options)
    message = str(refused.value)
    commands = [shlex.split(one) for one in re.findall("`reelcap fetch (.*?)`", message)]
    return re.findall(r"^  (\S+) ", message, re.M), commands, re.findall(r"--set (\S+)", message.splitlines()[-1])


@pytest.mark.slow
def test_a_model_gets_the_revision_that_it_was_trained_with_on_a_new_machine(tiny, publisher, publish_net, tmp_path):
    digest, run, video = publish_net(OLD, 0), tmp_path / "run", tiny.videos / "clip00.mp4"
    given = [f"streams.image={NET}", "train.epochs=1"]
    tiny.run(*given, out=run)
    assert revisions_of(run) == {NET: {"commit": OLD, "files": {WEIGHTS: digest}}}
    expected = reelcap.load(run, cache=tiny.cache).features(video)["image"]

    publish_net(NEW, 0.01)
    cache = tmp_path / "new"
    assert fetch_all(tiny.preset, given, cache).failures == []  # so that the name's own folder has the new one
    assert dict(fetch_all(str(run), [], cache).files) == {NET: cache / "weights" / f"{NET}@{OLD}" / WEIGHTS}
    assert (reelcap.load(run, cache=cache).features(video)["image"] == expected).all()

    shutil.rmtree(tiny.cache / "weights")
    shutil.copytree(cache / "weights" / NET, tiny.cache / "weights" / NET)
    publisher[2].clear()
    tiny.run(*given, f"train.start_from={run}", out=tmp_path / "tuned")
    assert (revisions_of(tmp_path / "tuned"), publisher[2]) == (revisions_of(run), [])
    reelcap.evaluate(run, tiny.captions, tiny.videos, tmp_path / "scored", cache=tmp_path / "other")
    assert [path.name for path in (tmp_path / "other" / "weights").iterdir()] == [f"{NET}@{OLD}"]

    publisher[0].clear()
    publish_net(NEW, 0.01, ["main"])
    mirrored = tmp_path / "mirrored"
    assert "its main has another model.safetensors" in fetch_all(str(run), [], mirrored).failures[0]
    assert refusal(obtain_for_trained_model, *model_and_settings(Choice(run)), mirrored)[:2] == (
        [NET],
        [[str(run / "model")]],
    )
    failed = refusal(reelcap.evaluate, run, tiny.captions, tiny.videos, tmp_path / "failed", cache=mirrored)
    assert failed == ([NET], [[str(run)]], [f"extract.weights.{NET}=PATH"])
    publish_net(NEW, 0, ["main"])
    assert fetch_all(str(run), [], mirrored).failures == []


@pytest.mark.filterwarnings("ignore:Seeded random weights")
def test_the_pretrained_captioner_does_too(tiny, publisher, smolvlm, tmp_path):
    def published(commit, folder):
        publish(publisher[0], "lab/vlm", commit, {path.name: path.read_bytes() for path in folder.iterdir()})

    published(OLD, smolvlm)
    given = ["smolvlm.checkpoint=lab/vlm", "train.epochs=1", "words.max_words=4", "extract.workers=1", "search.beam=1"]
    run = reelcap.train("pretrained", tiny.captions, tiny.videos, tmp_path / "run", given, tiny.cache)
    assert {name: (one["commit"], len(one["files"])) for name, one in revisions_of(run).items()} == {
        "lab/vlm": (OLD, 4)
    }
    published(NEW, write_tiny_smolvlm(tmp_path / "edited", seed=1))
    reelcap.load(run, cache=tmp_path / "new")
    (folder,) = (tmp_path / "new" / "weights").iterdir()
    assert (folder.name, (folder / WEIGHTS).read_bytes()) == (f"lab--vlm@{OLD}", (smolvlm / WEIGHTS).read_bytes())


def test_all_that_is_missing_is_named_once_with_a_stand_in_that_works(tiny, nothing_published, tmp_path):
    given = ["steps=4", "train.epochs=1", "sbat.width=16", "sbat.heads=2", "words.max_words=4", "search.beam=1"]
    arguments = "sbat-msvd", tiny.captions, tiny.videos, tmp_path / "run"
    names, commands, own_copies = refusal(reelcap.train, *arguments, given, tiny.cache)
    assert names == ["inception_resnet_v2.tf_in1k", "i3d-inception", "word2vec"]
    assert [command[0] for command in commands] == ["sbat-msvd"]
    assert own_copies == [*(f"extract.weights.{name}=PATH" for name in names[:2]), "words.vectors=PATH"]

    write_seeded(SMALL_NET, tiny.cache / "weights" / SMALL_NET)
    _, _, stand_in = refusal(reelcap.train, *arguments, given, tiny.cache)
    assert stand_in == [f"streams.image={SMALL_NET}", "streams.motion=frame-difference", "words.vectors="]
    assert reelcap.train(*arguments, [*given, *stand_in], tiny.cache) == tmp_path / "run"


def test_vectors_that_two_settings_name_are_listed_once_with_both(tiny, nothing_published, tmp_path):
    given = ["words.vectors=word2vec", "words.category_vectors=word2vec", f"streams.image={NET}"]
    names, _, own_copies = refusal(
        reelcap.train, tiny.preset, tiny.captions, tiny.videos, tmp_path / "a", given, tiny.cache
    )
    assert (names, own_copies[1:]) == ([NET, "word2vec"], ["words.vectors=PATH", "words.category_vectors=PATH"])


def test_other_commands_name_only_what_they_need(tiny, nothing_published, tmp_path):
    assert refusal(reelcap.extract, "sbat-msvd", tiny.videos, [f"streams.image={NET}"], tiny.cache) == (
        [NET, "i3d-inception"],
        [["sbat-msvd", "--set", f"streams.image={NET}"]],
        [f"extract.weights.{NET}=PATH", "extract.weights.i3d-inception=PATH"],
    )
    pytest.importorskip("peft")
    with pytest.raises(InputError, match=r"Could not get .*SmolVLM2.* Download it elsewhere .* as --model FOLDER"):
        reelcap.evaluate(None, tiny.captions, tiny.videos, tmp_path / "a", cache=tiny.cache)


def test_a_sweep_names_the_weights_of_every_row(tiny, nothing_published, tmp_path):
    pytest.importorskip("transformers")
    assert refusal(reelcap.sweep, "best-ingredients", tiny.captions, tiny.videos, tmp_path / "a", cache=tiny.cache)[
        :2
    ] == (
        ["hf:google/siglip-base-patch16-224", "resnet18.a1_in1k"],
        [["best"], ["best", "--set", "streams.image=resnet18.a1_in1k"]],
    )
    given = ["streams.image=frame-difference", "streams.motion=i3d-inception"]
    _, _, stand_in = refusal(
        reelcap.sweep, "tdam-table", tiny.captions, tiny.videos, tmp_path / "b", overrides=given, cache=tiny.cache
    )
    assert stand_in == ["streams.motion=frame-difference"]  # and not dropped, or two rows would be one
    given = ["streams.image=frame-colours", "streams.motion=frame-difference", "streams.sound=hf:openai/whisper-tiny"]
    _, _, stand_in = refusal(
        reelcap.sweep, "tdam-table", tiny.captions, tiny.videos, tmp_path / "c", overrides=given, cache=tiny.cache
    )
    assert stand_in == ["streams.sound=log-mel"]  # though the name alone does not tell that Whisper hears
