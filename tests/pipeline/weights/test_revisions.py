"""Which commit of a hub model is fetched, and into which folder."""

import hashlib
import json

import pytest

from reelcap.data.errors import InputError
from reelcap.extractors.hub.revisions import PINS, Revision
from reelcap.extractors.registry import SPECS, spec
from reelcap.extractors.spec import ExtractorSpec, HubFiles
from reelcap.pipeline.captioning.backends.settings import Choice, untrained_settings
from reelcap.pipeline.runs.sweep.definition import SWEEPS, load_sweep
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.loading import PRESETS, load_recipe, load_settings, names_in
from reelcap.pipeline.weights.download import fetch
from reelcap.pipeline.weights.hub import commit_in
from reelcap.pipeline.weights.locate import (
    find_weights,
    obtain_weights,
    revision_digest,
    weights_digest,
    weights_source,
)
from reelcap.pipeline.weights.pretrained import obtain_pretrained
from reelcap.pipeline.weights.word_vectors import SOURCES
from tests.support.file_server import publish

OLD, NEW = "1" * 40, "2" * 40
WEIGHTS = "model.safetensors"
NET = HubFiles(repo="lab/net", checkpoints=(WEIGHTS,))
DEFAULTS = ExtractSettings()


@pytest.fixture
def pinned(monkeypatch):
    monkeypatch.setitem(PINS, "lab/net", Revision(OLD, {WEIGHTS: hashlib.sha256(b"old").hexdigest()}))


def test_a_pinned_model_is_fetched_at_its_commit_after_main_has_moved(publisher, pinned, tmp_path):
    publish(publisher[0], "lab/net", OLD, {WEIGHTS: b"old"})
    publish(publisher[0], "lab/net", NEW, {WEIGHTS: b"new"})
    assert (fetch(NET, tmp_path / "a", "").read_bytes(), commit_in(tmp_path / "a")) == (b"old", OLD)
    on_main = HubFiles(repo="lab/net@main", checkpoints=(WEIGHTS,))
    assert (fetch(on_main, tmp_path / "b", "").read_bytes(), commit_in(tmp_path / "b")) == (b"new", NEW)


@pytest.mark.parametrize(
    "refusal", [{"status": 404}, {"status": 403}, {"status": 404, "X-Error-Code": "RevisionNotFound"}]
)
def test_a_mirrors_main_is_taken_only_if_its_digests_match(publisher, pinned, tmp_path, refusal):
    files, _, _ = publisher
    files[f"/lab/net/resolve/{OLD}/{WEIGHTS}"] = (b"", refusal)
    publish(files, "lab/net", NEW, {WEIGHTS: b"new"}, ["main"])
    with pytest.raises(InputError, match=f"lacks revision 111111111111, and its main has another {WEIGHTS}"):
        fetch(NET, tmp_path / "net", "")
    assert not list(tmp_path.glob(f"net/**/{WEIGHTS}"))
    publish(files, "lab/net", NEW, {WEIGHTS: b"old"}, ["main"])
    assert (fetch(NET, tmp_path / "net", "").read_bytes(), commit_in(tmp_path / "net")) == (b"old", OLD)


def test_without_digests_a_mirrors_main_must_be_the_commit_that_was_named(publisher, tmp_path):
    publish(publisher[0], "lab/net", NEW, {WEIGHTS: b"new"}, ["main"])
    with pytest.raises(InputError, match=f"no {WEIGHTS} at revision {OLD}.*@main"):
        fetch(HubFiles(repo=f"lab/net@{OLD}", checkpoints=(WEIGHTS,)), tmp_path / "old", "")
    assert (
        fetch(HubFiles(repo=f"lab/net@{NEW[:7]}", checkpoints=(WEIGHTS,)), tmp_path / "new", "").read_bytes() == b"new"
    )


@pytest.mark.parametrize(("cached", "is_asked"), [(b"old", False), (b"new", True)])
def test_main_in_the_hubs_cache_serves_a_pin_if_its_digest_matches(publisher, pinned, tmp_path, cached, is_asked):
    publish(publisher[0], "lab/net", OLD, {WEIGHTS: b"old"})
    for file, contents in {"refs/main": NEW.encode(), f"snapshots/{NEW}/{WEIGHTS}": cached}.items():
        (path := tmp_path / "hub" / "models--lab--net" / file).parent.mkdir(parents=True)
        path.write_bytes(contents)
    assert (fetch(NET, tmp_path / "net", "").read_bytes(), bool(publisher[2])) == (b"old", is_asked)


def test_an_interrupted_download_is_finished_from_the_commit_that_it_began_with(publisher, tmp_path):
    files, source = publisher[0], HubFiles(repo="lab/net", checkpoints=(WEIGHTS,), configs=("config.json",))
    publish(files, "lab/net", OLD, {"config.json": b"old"})
    with pytest.raises(InputError, match=f"no {WEIGHTS}"):
        fetch(source, tmp_path / "net", "")
    publish(files, "lab/net", OLD, {WEIGHTS: b"old"})
    publish(files, "lab/net", NEW, {"config.json": b"new", WEIGHTS: b"new"})
    assert fetch(source, tmp_path / "net", "").read_bytes() == b"old"


def test_the_commit_of_files_that_the_hubs_client_put_in_a_folder_is_known(publisher, tmp_path):
    from huggingface_hub import hf_hub_download

    publish(publisher[0], "lab/net", OLD, {WEIGHTS: b"old"})
    hf_hub_download("lab/net", WEIGHTS, local_dir=tmp_path / "net")
    assert commit_in(tmp_path / "net") == OLD


def contents(kind, weights):
    processor = {"size": 8, "image_mean": [0] * 3, "image_std": [1] * 3}
    configs = {"config.json": {"model_type": kind}, "preprocessor_config.json": processor, "tokenizer.json": {}}
    return {name: json.dumps(config).encode() for name, config in configs.items()} | {WEIGHTS: weights}


@pytest.mark.parametrize(
    ("name", "repo", "kind"),
    [
        ("test_resnet.r160_in1k@{}", "timm/test_resnet.r160_in1k", ""),
        ("hf:lab/net@{}", "lab/net", "dinov2"),
        ("smolvlm:tiled:lab/net@{}", "lab/net", "smolvlm"),
        ("plug-in", "lab/net", ""),
        ("captioner", "lab/net", "smolvlm"),
    ],
)
def test_each_revision_that_is_named_has_its_own_folder(publisher, tmp_path, monkeypatch, name, repo, kind):
    pytest.importorskip("peft")

    def obtain(revision):
        source = HubFiles(repo=f"{repo}@{revision}", checkpoints=(WEIGHTS,))
        monkeypatch.setitem(SPECS, "plug-in", ExtractorSpec(name, "image", build=dict, files=(WEIGHTS,), source=source))
        if name == "captioner":
            return (
                obtain_pretrained(load_settings("pretrained", f"smolvlm.checkpoint={source.repo}"), tmp_path) / WEIGHTS
            )
        return obtain_weights(name.format(revision), DEFAULTS, tmp_path)

    publish(publisher[0], repo, OLD, contents(kind, b"old"), [OLD, "refs%2Fpr%2F1"])
    publish(publisher[0], repo, NEW, contents(kind, b"new"), [NEW, "refs--pr--1"])
    paths = [obtain(revision) for revision in (OLD, NEW, "refs/pr/1", "refs--pr--1")]
    assert [path.read_bytes() for path in paths] == [b"old", b"new", b"old", b"new"]
    assert [commit_in(path.parent) for path in paths] == [OLD, NEW, OLD, NEW]


def test_a_folder_whose_path_holds_an_at_sign_is_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "me@lab" / "net@2").mkdir(parents=True)
    for file, body in contents("smolvlm", b"mine").items():
        (folder / file).write_bytes(body)
    for name in (f"hf:{folder}", "hf:me@lab/net@2", f"smolvlm:{folder}"):
        assert find_weights(name, DEFAULTS, tmp_path).read_bytes() == b"mine"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet18@", "after the @"),
        ("resnet18@a/../b", "after the @"),
        ("c3d@v1", "only the name of a model on the hub"),
    ],
)
def test_a_revision_that_cannot_be_one_is_refused(publisher, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        obtain_weights(name, DEFAULTS, tmp_path)
    assert not publisher[2]


@pytest.mark.parametrize("name", ["hf:lab/net", "smolvlm:lab/net", "captioner"])
def test_a_model_of_another_family_is_refused_after_its_config_alone(publisher, tmp_path, name):
    pytest.importorskip("peft")
    publish(publisher[0], "lab/net", OLD, contents("llava", b"large"))
    with pytest.raises(InputError, match="lab/net is a 'llava' model"):
        if name == "captioner":
            obtain_pretrained(load_settings("pretrained", "smolvlm.checkpoint=lab/net"), tmp_path)
        else:
            obtain_weights(name, DEFAULTS, tmp_path)
    assert set(publisher[2]) == {"/lab/net/resolve/main/config.json"}


def test_the_refusal_of_an_encoders_family_points_to_plug_ins(publisher, tmp_path):
    pytest.importorskip("transformers")
    publish(publisher[0], "lab/net", OLD, contents("vivit", b""))
    with pytest.raises(InputError, match=r"'vivit' model.*needs a plug-in: see docs/guides/plugins\.md"):
        obtain_weights("hf:lab/net", DEFAULTS, tmp_path)


def test_a_video_processors_file_is_fetched_and_counted_if_it_is_the_only_one(publisher, tmp_path):
    pytest.importorskip("transformers")
    files = contents("vjepa2", b"weights")
    files["video_preprocessor_config.json"] = files.pop("preprocessor_config.json")
    publish(publisher[0], "lab/net", OLD, files)
    checkpoint = obtain_weights("hf:lab/net", DEFAULTS, tmp_path)
    revision = Revision(OLD, {file: hashlib.sha256(body).hexdigest() for file, body in files.items()})
    digest = weights_digest("hf:lab/net", checkpoint, tmp_path)
    assert digest == revision_digest("hf:lab/net", revision)
    checkpoint.with_name("video_preprocessor_config.json").write_text("{}")
    assert weights_digest("hf:lab/net", checkpoint, tmp_path) != digest


def test_a_revisions_digest_is_that_of_its_files_in_shards_too(tmp_path):
    index = json.dumps({"weight_map": {"a": "model-2.safetensors", "b": "model-1.safetensors"}}).encode()
    files = contents("smolvlm", b"") | {
        f"{WEIGHTS}.index.json": index,
        "model-2.safetensors": b"2",
        "model-1.safetensors": b"1",
    }
    del files[WEIGHTS]
    for file, body in files.items():
        (tmp_path / file).write_bytes(body)
    revision = Revision(OLD, {file: hashlib.sha256(body).hexdigest() for file, body in files.items()})
    name = "smolvlm:lab/net"
    assert revision_digest(name, revision) == weights_digest(name, tmp_path / f"{WEIGHTS}.index.json", tmp_path)


def test_the_hub_models_of_presets_and_sweeps_are_pinned_but_for_two():
    pytest.importorskip("transformers")
    recipes = [*map(load_recipe, names_in(PRESETS)), *(load_sweep(name).settings() for name in names_in(SWEEPS))]
    names = {name for recipe in recipes for settings in recipe.values() for name in settings.extractors}
    sources = [*(weights_source(name) for name in names if spec(name).files), *SOURCES.values()]
    repos = {source.repo for source in sources if isinstance(source, HubFiles)}
    repos.add(untrained_settings(Choice()).model_config.checkpoint)
    repos.add("microsoft/xclip-base-patch32")  # the guide's quick setting
    assert repos ^ PINS.keys() == {"timm/inception_v3.tf_in1k", "stanfordnlp/glove"}


@pytest.mark.slow
def test_the_real_resnet_has_the_digest_of_its_pin(tmp_path):
    try:
        path = obtain_weights("resnet18.a1_in1k", DEFAULTS, tmp_path)
    except InputError as error:
        if "digest" in str(error):
            raise
        pytest.skip(f"the hub does not serve it here: {error}")
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    assert Revision(commit_in(path.parent), {path.name: digest}) == PINS["timm/resnet18.a1_in1k"]
