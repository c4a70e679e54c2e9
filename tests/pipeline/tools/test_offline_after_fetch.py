"""What `fetch` has brought is all that captioning, speech and search ask of the hub."""

import json
import shutil
from pathlib import Path

import pytest

from reelcap.extractors.hub.revisions import PINS
from reelcap.pipeline.settings.backends import PLAIN_PROMPT
from reelcap.pipeline.weights.errors import DownloadError
from tests.support.chat_server import chat_server
from tests.support.checkpoints import write_tiny_siglip
from tests.support.commands import caption, command
from tests.support.file_server import publish
from tests.support.library import EXAMPLE, film, table

pytest.importorskip("transformers")
pytest.importorskip("silero_vad")
SIGLIP = "google/siglip-base-patch16-224"
WHISPER = "openai/whisper-small"
COMMIT = "b" * 40
PLUGIN = """
import pathlib, reelcap

class Reader(reelcap.Backend):
    def __init__(self, folder):
        self.text = (folder / "caption.txt").read_text()

    def caption(self, clips, n_best):
        return [self.text] * len(clips)

def build_by_itself():
    pathlib.Path("caption.txt").write_text("Its own download.")
    return Reader(pathlib.Path())

READER = reelcap.BackendSpec(
    name="reader", build=Reader, pretrained=lambda _: reelcap.Pretrained("lab/reader", ("caption.txt",))
)
BY_ITSELF = reelcap.BackendSpec(name="by-itself", build=build_by_itself)
"""


@pytest.fixture(scope="module")
def models(smolvlm, tmp_path_factory):
    from tests.support.whisper import write_tiny_whisper

    folders = {"lab/vlm": smolvlm, SIGLIP: tmp_path_factory.mktemp("siglip"), WHISPER: tmp_path_factory.mktemp("w")}
    write_tiny_siglip(folders[SIGLIP])
    write_tiny_whisper(folders[WHISPER])
    return {repo: {path.name: path.read_bytes() for path in folder.iterdir()} for repo, folder in folders.items()}


@pytest.fixture
def hub(models, publisher, example_plugin, tmp_path, monkeypatch):
    """The files that it serves and the paths that it was asked for, in a folder with one video."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REELCAP_CACHE", "cache")
    monkeypatch.delitem(PINS, SIGLIP)
    film("a.mp4", "red")
    Path("readers.py").write_text(PLUGIN)
    files, _, asked = publisher
    for repo, contents in (models | {"lab/reader": {"caption.txt": b"A red scene."}}).items():
        publish(files, repo, COMMIT, contents)
    return files, asked


def fetch(*options):
    return " ".join(command("fetch", *options).stdout.split())


def go_offline(hub):
    """As on another machine, to which only the weights were copied."""
    Path("cache").rename("online")
    shutil.copytree("online/weights", "cache/weights")
    for record in hub:
        record.clear()


def test_captioning_speech_and_search_ask_the_hub_for_nothing_more(hub):
    said = fetch("--model", "lab/vlm")
    assert "no network" not in said and "add --speech" in said and "add --match" in said
    assert "now needs no network" in fetch("--model", "lab/vlm", "--speech", "--match")
    go_offline(hub)
    options = ["--model", "lab/vlm", "--set", "words.max_words=4", "--speech", "--match", "--write", "csv"]
    options += ["--set", f"smolvlm.prompt={PLAIN_PROMPT}"]  # to which the seeded model answers with words
    assert caption("videos", *options, "--out", "out").exit_code == 0
    assert table()[0]["match"] and "speech" in table()[0]
    assert command("search", "out", "a dog").exit_code == 0
    assert hub[1] == []


def test_siglip_as_an_extractor_is_not_enough_for_search(hub):
    said = fetch("laptop-sbat", "--set", f"streams.image=hf:{SIGLIP}", "--speech")
    assert "no network" not in said and "add --match" in said and "add --speech" not in said
    cost = json.loads(caption("videos", *EXAMPLE, "--match", "--dry-run", "--json").stdout)
    assert cost["downloads"] == {"SigLIP's tokenizer": len(hub[0][f"/{SIGLIP}/resolve/main/tokenizer.json"][0])}


def test_a_servers_user_fetches_no_captioner_and_the_server_is_not_asked(hub):
    with chat_server() as server:
        said = fetch("--server", server.url, "--speech", "--match")
    assert "no network" not in said and not server.requests
    assert len(list(Path("cache/weights").iterdir())) == 2


def test_the_files_that_a_plugins_back_end_declares_are_fetched_and_are_in_its_key(hub):
    reader = ["--plugin", "readers.py", "--model", "reader"]
    assert "declares no weights" not in fetch(*reader)
    go_offline(hub)
    assert "A red scene." in caption("videos", *reader).stdout
    Path("cache/weights/lab--reader/caption.txt").write_text("Another.")
    assert "Another." in caption("videos", *reader).stdout
    assert hub[1] == []


def test_a_plugin_that_declares_no_weights_is_built_once_and_nothing_is_promised(hub):
    said = fetch("--plugin", "readers.py", "--model", "by-itself", "--speech", "--match")
    assert "no network" not in said and "by-itself declares no weights" in said
    assert Path("caption.txt").exists()


@pytest.mark.parametrize(
    ("option", "repo", "file"), [("--match", SIGLIP, "tokenizer.json"), ("--speech", WHISPER, "model.safetensors")]
)
def test_weights_that_cannot_be_had_stop_captioning_before_it_begins(hub, option, repo, file):
    for revision in ("main", COMMIT):
        del hub[0][f"/{repo}/resolve/{revision}/{file}"]
    with pytest.raises(DownloadError, match=f"{repo}/resolve/main/{file}"):
        caption("videos", *EXAMPLE, option)
    assert not Path("cache/captions").exists()
