import hashlib
import io
import socket
import sys
import zipfile

import pytest
from huggingface_hub import close_session, constants

from reelcap.data.errors import InputError
from reelcap.extractors.spec import Download, HubFiles
from reelcap.pipeline.weights.download import fetch
from reelcap.pipeline.weights.word_vectors import vector_file

BODY = b"hello\n"
GIT_BLOB = "ce013625030ba8dba906f756967f9e9ca394464a"  # echo hello | git hash-object --stdin
SHA256 = hashlib.sha256(BODY).hexdigest()


@pytest.mark.parametrize("checksum", [{}, {"sha256": SHA256}, {"sha256": SHA256[:8]}, {"git_blob": GIT_BLOB}])
def test_a_file_is_fetched_once_with_progress_on_stderr(publisher, tmp_path, capsys, monkeypatch, checksum):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    files, address, asked = publisher
    files["/net.pth"] = BODY
    for _ in range(2):
        assert fetch(Download(url=f"{address}/net.pth", **checksum), tmp_path / "net", "").read_bytes() == BODY
    assert asked == ["/net.pth"] * 2  # HEAD, then GET
    printed = capsys.readouterr()
    assert (printed.out, "net.pth" in printed.err) == ("", True)


@pytest.mark.parametrize(
    ("answer", "checksum", "cause"),
    [
        (None, {}, "Not Found"),
        (b"other", {"sha256": SHA256}, "checksum"),
        (b"other", {"git_blob": GIT_BLOB}, "checksum"),
        ((BODY, {"Content-Length": 106}), {}, "received 6 bytes, expected 106"),
        ((b"<html>Sign in", {"Content-Type": "text/html"}), {}, "web page"),
    ],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(publisher, tmp_path, answer, checksum, cause):
    files, address, _ = publisher
    if answer:
        files["/net.pth"] = answer
    with pytest.raises(InputError, match=cause) as refusal:
        fetch(Download(url=f"{address}/net.pth", **checksum), tmp_path / "net", "or name it")
    assert f"{address}/net.pth" in str(refusal.value)
    assert f"put it in {tmp_path / 'net'}, or name it" in str(refusal.value)
    assert not list((tmp_path / "net").iterdir())


def test_an_address_may_be_a_file_on_this_machine(tmp_path):
    (tmp_path / "net.pth").write_bytes(BODY)
    assert fetch(Download(url=(tmp_path / "net.pth").as_uri()), tmp_path / "net", "").read_bytes() == BODY


def test_a_hub_model_without_safetensors_comes_as_its_other_file_and_the_hubs_cache_is_untouched(publisher, tmp_path):
    files, _, _ = publisher
    files |= {"/lab/net/resolve/main/config.json": b"{}", "/lab/net/resolve/main/pytorch_model.bin": BODY}
    source = HubFiles(repo="lab/net", checkpoints=("model.safetensors", "pytorch_model.bin"), configs=("config.json",))
    assert fetch(source, tmp_path / "net", "").read_bytes() == BODY
    assert (tmp_path / "net" / "config.json").read_bytes() == b"{}"
    assert not (tmp_path / "hub").exists()


def test_what_the_hubs_cache_holds_is_not_downloaded_again(publisher, tmp_path):
    _, _, asked = publisher
    model = tmp_path / "hub" / "models--lab--net"
    for file, contents in {"refs/main": b"a" * 40, f"snapshots/{'a' * 40}/model.safetensors": BODY}.items():
        (model / file).parent.mkdir(parents=True)
        (model / file).write_bytes(contents)
    path = fetch(HubFiles(repo="lab/net", checkpoints=("model.safetensors",)), tmp_path / "net", "")
    assert (path, path.read_bytes(), asked) == (tmp_path / "net" / "model.safetensors", BODY, [])


@pytest.mark.parametrize("offline", [False, True])
def test_a_hub_model_that_cannot_be_had_is_refused_with_its_address(publisher, tmp_path, monkeypatch, offline):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
    with pytest.raises(InputError, match=r"https://huggingface.co/lab/net/resolve/main/model.safetensors.*put it in"):
        fetch(HubFiles(repo="lab/net", checkpoints=("model.safetensors",)), tmp_path / "net", "")


NET = HubFiles(repo="lab/net", checkpoints=("model.safetensors",))


@pytest.mark.parametrize(
    ("headers", "said"),
    [
        ({"status": 401, "X-Error-Code": "GatedRepo"}, "is gated.*Accept its terms.*HF_TOKEN"),
        ({"status": 401, "X-Error-Code": "RepoNotFound"}, "no model called lab/net.*spelling"),
        ({"status": 401, "X-Error-Message": "Invalid credentials in Authorization header"}, "unset HF_TOKEN"),
        ({"X-Xet-Hash": "a" * 64, "X-Xet-Refresh-Route": "/token"}, "CAS service error.*HF_HUB_DISABLE_XET=1"),
    ],
)
def test_the_hubs_failures_get_their_cause_and_remedy(publisher, tmp_path, monkeypatch, headers, said):
    def blocked(*_, **__):
        raise RuntimeError("Data processing error: CAS service error")

    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    monkeypatch.setattr("huggingface_hub.file_download.xet_get", blocked)
    publisher[0]["/lab/net/resolve/main/model.safetensors"] = (BODY, headers)
    with pytest.raises(InputError, match=said):
        fetch(NET, tmp_path / "net", "")


@pytest.mark.parametrize(("scheme", "cause"), [("socks5", "refused"), ("socks", "scheme")])
def test_a_socks_proxy_that_fails_is_named_without_its_password(publisher, tmp_path, monkeypatch, scheme, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("all_proxy", f"{scheme}://me:secret@127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        close_session()
        with pytest.raises(InputError, match=f"{cause}.*ALL_PROXY.*socks5://") as refusal:
            fetch(NET, tmp_path / "net", "")
        close_session()
    assert "secret" not in str(refusal.value)


def test_glove_is_taken_from_its_archive_once_through_the_hubs_client(publisher, tmp_path):
    files, _, asked = publisher
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr("glove.6B.50d.txt", "cat 50")
        packed.writestr("glove.6B.300d.txt", "cat 300")
    files["/stanfordnlp/glove/resolve/main/glove.6B.zip"] = archive.getvalue()
    assert vector_file("glove", tmp_path).read_text() == "cat 300"
    asked.clear()
    vector_file("glove", tmp_path).unlink()  # as if the archive had been brought by hand
    assert (vector_file("glove", tmp_path).read_text(), asked) == ("cat 300", [])


def test_any_other_word_vectors_are_the_users_file(tmp_path):
    (tmp_path / "mine.txt").write_text("cat 1")
    assert vector_file(str(tmp_path / "mine.txt"), tmp_path) == tmp_path / "mine.txt"
    with pytest.raises(InputError, match=r"glvoe: no such file.*word2vec or glove"):
        vector_file("glvoe", tmp_path)
