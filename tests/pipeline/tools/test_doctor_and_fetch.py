import json
import shutil
import sys

import pytest
import typer
from typer.testing import CliRunner

from reelcap.data.errors import InputError
from reelcap.extractors import timm_model
from reelcap.extractors.spec import Download
from reelcap.flows.cli.commands.doctor import doctor
from reelcap.flows.cli.commands.fetch import fetch
from reelcap.models.configs import Sizes
from reelcap.pipeline.features.identity import Stream, identify
from reelcap.pipeline.model_folder.card import ModelCard
from reelcap.pipeline.settings.loading import load_recipe, load_settings, to_toml
from reelcap.pipeline.tools import doctor as checks
from reelcap.pipeline.weights import word_vectors
from tests.support.checkpoints import write_seeded
from tests.support.file_server import serve_files

TINY = "test_resnet.r160_in1k"
SIZES = Sizes(streams=(96, 128), steps=4, words=10)
app = typer.Typer()
app.command()(doctor)
app.command()(fetch)


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    weights = write_seeded(TINY, tmp_path / "published").read_bytes().replace(b"reelcap_seeded", b"fc.not_a_label")
    files = {"/net.safetensors": weights, "/vectors.gz": b"vectors"}
    with serve_files(files) as (address, asked):
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(timm_model, "source", lambda _: Download(url=f"{address}/net.safetensors"))
        monkeypatch.setitem(word_vectors.SOURCES, "word2vec", Download(url=f"{address}/vectors.gz"))
        yield files, asked


@pytest.fixture
def preset(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(f'streams = {{ image = "{TINY}", sound = "log-mel" }}\nwords.vectors = "word2vec"\n')
    return str(path)


@pytest.fixture
def run(tmp_path):
    return lambda *arguments: CliRunner().invoke(app, [*map(str, arguments), "--cache", str(tmp_path / "cache")])


def findings_of(result):
    return {finding["subject"]: finding for finding in json.loads(result.stdout)}


def test_doctor_lists_what_is_missing_and_fetch_brings_it_once(publisher, preset, run, tmp_path):
    _, asked = publisher
    before = run("doctor", preset, "--json")
    missing = findings_of(before)[TINY]
    assert (before.exit_code, missing["state"], asked) == (0, "missing", [])
    assert f"/net.safetensors in {tmp_path / 'cache' / 'weights' / TINY}" in missing["fix"]

    assert [run("fetch", preset).exit_code for _ in range(2)] == [0, 0]
    assert asked == ["/net.safetensors"] * 2 + ["/vectors.gz"] * 2  # HEAD, then GET
    after = findings_of(run("doctor", preset, "--json"))
    assert [after[subject]["state"] for subject in (TINY, "word2vec", "PyAV", "decord")] == ["ok"] * 4


def test_fetch_names_everything_that_it_could_not_get(publisher, preset, run):
    publisher[0].clear()
    error = run("fetch", preset).exception
    assert isinstance(error, InputError)
    assert ["net.safetensors" in str(error), "vectors.gz" in str(error)] == [True, True]


def test_fetch_for_a_run_from_another_machine_brings_its_very_weights(publisher, preset, run, tmp_path):
    files, asked = publisher
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    (elsewhere / "net.safetensors").write_bytes(files["/net.safetensors"])
    overrides = [f"extract.weights.{TINY}={elsewhere}"]
    settings = load_settings(preset, overrides)
    streams = [identify(Stream(name, 4), settings.extract, elsewhere) for name in settings.extractors]
    ModelCard(
        model="sbat", config=settings.model_config, inputs=settings.inputs, sizes=SIZES, streams=streams, categories=[]
    ).save(tmp_path / "run" / "model")
    (tmp_path / "run" / "model" / "config.toml").write_text(to_toml(load_recipe(preset, overrides)))
    shutil.rmtree(elsewhere)

    assert (run("fetch", tmp_path / "run").exit_code, asked) == (0, ["/net.safetensors"] * 2)
    other = write_seeded(TINY, tmp_path / "other")
    assert "not the weights" in str(
        run("fetch", tmp_path / "run", "--set", f"extract.weights.{TINY}={other}").exception
    )


def test_doctor_fails_on_what_would_stop_a_run(preset, run, tmp_path, monkeypatch):
    (tmp_path / "cache").touch()
    (tmp_path / "net.pth").write_text("<html>")
    monkeypatch.setitem(sys.modules, "decord", None)
    overrides = f"extract.weights.{TINY}={tmp_path / 'net.pth'}", "extract.device=cuda:99", "machine.device=cuda:99"
    result = run("doctor", preset, "--json", *(f"--set={override}" for override in overrides))
    broken = {
        subject: finding["fix"] for subject, finding in findings_of(result).items() if finding["state"] == "broken"
    }
    assert (result.exit_code, set(broken)) == (1, {"Device", "decord", "Cache", TINY})
    assert "web page" in broken[TINY]


def test_doctor_covers_every_preset_and_says_how_to_get_meteor(run, monkeypatch):
    monkeypatch.setattr(checks, "java_available", lambda: False)
    result = run("doctor")
    assert result.exit_code == 0
    assert "For METEOR, install Java" in result.stdout
    assert [result.stdout.count(f" {name}: ") for name in ("resnet18.a1_in1k", "c3d", "vggish", "glove")] == [1] * 4
