"""Busy servers and broken connections, at the hub and at other addresses."""

import socket

import pytest
from huggingface_hub import constants

from reelcap.data.errors import InputError
from reelcap.extractors.spec import Download, HubFiles
from reelcap.pipeline.weights.download import fetch

BODY = bytes(range(100))
PATH = "/lab/net/resolve/main/net.bin"
HUB = HubFiles(repo="lab/net", checkpoints=("net.bin",))


@pytest.fixture(params=["hub", "address"])
def source(request, publisher, monkeypatch):
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 10)
    return HUB if request.param == "hub" else Download(url=publisher[1] + PATH)


def unsteady(method, faults, ranges=True):
    """Answers `method` with each fault in turn: headers with a status, or the number of bytes after which it ends."""
    faults, starts = list(faults), []

    def answer(asked, headers):
        fault = faults.pop(0) if faults and asked == method else None
        if isinstance(fault, dict):
            return b"", fault
        start = int(headers.get("Range", "bytes=0-")[6:-1])
        starts.extend([start] * (asked == "GET"))
        part = {"status": 206, "Content-Range": f"bytes {start}-99/100"} if start and ranges else {}
        rest = BODY[start:] if part else BODY
        return rest[:fault], part | {"Content-Length": len(rest)}

    return answer, starts


@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_is_given_the_time_that_it_asks_for(publisher, source, tmp_path, waits, method, status):
    publisher[0][PATH], _ = unsteady(method, [{"status": status, "Retry-After": 40}] * 2)
    assert fetch(source, tmp_path / "net", "").read_bytes() == BODY
    assert waits in ([40, 40], [41, 41])  # the hub's client adds a second


def test_the_hubs_own_header_sets_the_wait_too(publisher, tmp_path, waits):
    publisher[0][PATH], _ = unsteady("HEAD", [{"status": 429, "RateLimit": '"resolvers";r=0;t=55'}])
    assert (fetch(HUB, tmp_path / "net", "").read_bytes(), waits) == (BODY, [55])


@pytest.mark.parametrize(("ranges", "expected"), [(True, [0, 30, 50]), (False, [0, 30, 20])])
def test_a_broken_transfer_resumes_or_starts_again(publisher, source, tmp_path, ranges, expected):
    publisher[0][PATH], starts = unsteady("GET", [30, 20], ranges)
    assert (fetch(source, tmp_path / "net", "").read_bytes(), starts) == (BODY, expected)


def test_a_transfer_that_breaks_and_then_meets_a_503_is_finished(publisher, source, tmp_path):
    publisher[0][PATH], starts = unsteady("GET", [30, {"status": 503}])
    assert fetch(source, tmp_path / "net", "").read_bytes() == BODY
    assert starts == [0, 0 if source is HUB else 30]


@pytest.mark.parametrize(
    ("method", "fault", "cause", "expected"),
    [
        ("HEAD", {"status": 503}, "503 Service Unavailable", [1, 2, 4, 8, 16]),
        ("GET", {"status": 503}, "503 Service Unavailable", [1, 2, 4, 8, 16]),
        ("GET", {"status": 429}, "429 Too Many Requests", [1, 2, 4, 8, 8]),
        ("HEAD", {"status": 429, "Retry-After": 86400}, "a wait of 86,400 s", []),
        ("GET", {"status": 410}, "410 Gone", []),
    ],
)
def test_a_lasting_fault_ends_with_its_cause(publisher, source, tmp_path, waits, method, fault, cause, expected):
    publisher[0][PATH], _ = unsteady(method, [fault] * 50)
    with pytest.raises(InputError, match=cause):
        fetch(source, tmp_path / "net", "")
    assert (waits, list(tmp_path.glob("net/[!.]*"))) == (expected, [])


def test_a_server_that_cannot_be_reached_is_not_waited_for(source, tmp_path, monkeypatch, waits):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/{revision}/{filename}")
        with pytest.raises(InputError, match="refused"):
            fetch(source if source is HUB else Download(url=address + PATH), tmp_path / "net", "")
    assert waits == []


def test_only_the_hub_gets_the_token(publisher, source, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    answer, sent = unsteady("GET", [30])[0], set()
    publisher[0][PATH] = lambda method, headers: sent.add(headers.get("Authorization")) or answer(method, headers)
    fetch(source, tmp_path / "net", "")
    assert sent == {"Bearer hf_test" if source is HUB else None}
