"""A file from any address but the hub's. The hub's client carries it, since that resumes, and is given no token."""

import hashlib
import shutil
import urllib.request
from pathlib import Path
from typing import Any, BinaryIO

from reelcap.data.atomic import written_aside
from reelcap.extractors.spec import Download
from reelcap.pipeline.weights.retries import cause_of, retry_request, retry_transfer


def from_address(source: Download, folder: Path) -> Path:
    """The path of the source's file in `folder`, downloaded and checked if it is not there. A failure is an OSError."""
    path = folder / source.file
    if not path.is_file():
        with written_aside(path) as aside:
            with aside.open("wb") as file:
                _transfer(source, file)
            _require_published(aside, source)
    return path


def _transfer(source: Download, file: BinaryIO) -> None:
    """Write what the source's address serves into `file`, resuming a transfer that breaks off."""
    from huggingface_hub import constants, get_session
    from huggingface_hub.file_download import http_get

    def reach() -> None:
        """Fail at once if there is no network, where the transfer would try six times.

        Some servers refuse HEAD, so of its statuses only those that ask for a wait count.
        """
        answer = get_session().head(source.url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        if answer.status_code in (429, 503):
            answer.raise_for_status()

    def resume() -> None:
        as_stored = {"Accept-Encoding": "identity"}  # or a range would count compressed bytes
        http_get(source.url, file, resume_size=file.tell(), headers=as_stored, displayed_filename=source.file)

    try:
        if source.url.lower().startswith(("http:", "https:")):
            retry_request(reach, source.file)
            retry_transfer(resume, source.file)
        else:  # file: and ftp:
            with urllib.request.urlopen(source.url, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT) as response:
                shutil.copyfileobj(response, file)
    except Exception as error:  # transports and proxies each have errors of their own
        raise OSError(cause_of(error)) from error


def _require_published(path: Path, source: Download) -> None:
    """Refuse a download that is a web page, or that does not have a checksum which its publisher gives."""
    with path.open("rb") as file:
        if file.read(256).lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise OSError("a web page came in its place")
    if source.sha256:
        _require_checksum(path, hashlib.sha256(), source.sha256)
    if source.git_blob:
        blob_header = b"blob %d\0" % path.stat().st_size
        _require_checksum(path, hashlib.sha1(blob_header), source.git_blob)


def _require_checksum(path: Path, hasher: Any, expected: str) -> None:
    """Refuse the file unless the digest that `hasher` gives of it begins with `expected`."""
    with path.open("rb") as file:
        checksum = hashlib.file_digest(file, lambda: hasher).hexdigest()
    if not checksum.startswith(expected):
        raise OSError(f"its checksum is {checksum}, where {expected} is published")
