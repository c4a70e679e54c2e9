"""A file from any address but the hub's. The hub's client carries it, since that resumes, and is given no token."""

import hashlib
import shutil
import urllib.request
from pathlib import Path
from typing import BinaryIO

from reelcap.data.atomic import written_aside
from reelcap.extractors.spec import Download
from reelcap.pipeline.weights.retries import cause_of, retry_request, retry_transfer

CHUNK_BYTES = 1 << 20


def from_address(source: Download, folder: Path) -> Path:
    """A failure is an `OSError`."""
    path = folder / source.file
    if not path.is_file():
        with written_aside(path) as aside:
            with aside.open("wb") as file:
                _transfer(source, file)
            _check(aside, source)
    return path


def _transfer(source: Download, file: BinaryIO) -> None:
    from huggingface_hub import constants, get_session
    from huggingface_hub.file_download import http_get

    def reach() -> None:
        """Without a network, the transfer would try six times. Some servers refuse HEAD, so only a wait is heeded."""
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


def _check(path: Path, source: Download) -> None:
    with path.open("rb") as file:
        if file.read(256).lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise OSError("a web page came in its place")
    blob_header = b"blob %d\0" % path.stat().st_size
    for expected, digest in ((source.sha256, hashlib.sha256()), (source.git_blob, hashlib.sha1(blob_header))):
        if expected:
            with path.open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    digest.update(chunk)
            if not digest.hexdigest().startswith(expected):
                raise OSError(f"its checksum is {digest.hexdigest()}, where {expected} is published")
