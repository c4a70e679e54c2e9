"""Fetching a publisher's file into a folder, whole and checked or not at all."""

import hashlib
import http.client
import shutil
import urllib.request
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from data.atomic import written_aside
from data.errors import InputError
from extractors.spec import Download, HubFiles

TIMEOUT_SECONDS = 15
CHUNK_BYTES = 1 << 20


def fetch(source: Download | HubFiles, folder: Path, otherwise: str) -> Path:
    """The file in `folder`, fetched if it is not there. `otherwise` ends the message if that fails."""
    try:
        return _from_hub(source, folder) if isinstance(source, HubFiles) else _from_address(source, folder)
    except (OSError, http.client.HTTPException) as error:
        cause = str(getattr(error, "reason", None) or error).strip().partition("\n")[0]
        raise InputError(
            f"Could not get {address(source)} ({cause}). Download it elsewhere and put it in {folder}, {otherwise}."
        ) from error


def fetch_files(repo: str, files: Sequence[str], folder: Path, otherwise: str) -> None:
    """Those files of a model on the hub that `folder` lacks."""
    if lacking := tuple(file for file in files if not (folder / file).is_file()):
        fetch(HubFiles(repo=repo, checkpoints=lacking[-1:], configs=lacking[:-1]), folder, otherwise)


def address(source: Download | HubFiles) -> str:
    if isinstance(source, Download):
        return source.url
    companions = f" with {' and '.join(source.configs)}" if source.configs else ""
    return f"https://huggingface.co/{source.repo}/resolve/main/{source.checkpoints[0]}{companions}"


def _from_address(source: Download, folder: Path) -> Path:
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    path = folder / source.file
    if path.is_file():
        return path
    columns = TextColumn(source.file, markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with written_aside(path) as aside:
        with (
            urllib.request.urlopen(source.url, timeout=TIMEOUT_SECONDS) as response,
            aside.open("wb") as file,
            Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress,
        ):
            if response.headers.get_content_type() == "text/html":
                raise OSError("a web page came in its place")
            bar = progress.add_task("", total=response.length)
            while chunk := response.read(CHUNK_BYTES):
                file.write(chunk)
                progress.advance(bar, len(chunk))
            if response.length:
                raise OSError(f"the connection ended {response.length:,} bytes early")
        _check(aside, source)
    return path


def _check(path: Path, source: Download) -> None:
    blob_header = b"blob %d\0" % path.stat().st_size
    for expected, digest in ((source.sha256, hashlib.sha256()), (source.git_blob, hashlib.sha1(blob_header))):
        if expected:
            with path.open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    digest.update(chunk)
            if not digest.hexdigest().startswith(expected):
                raise OSError(f"its checksum is {digest.hexdigest()}, where {expected} is published")


def _from_hub(source: HubFiles, folder: Path) -> Path:
    """The checkpoint comes last, so a folder that has it is complete."""
    from huggingface_hub.errors import HFValidationError, HTTPError, RemoteEntryNotFoundError

    try:
        for file in source.configs:
            _hub_file(source.repo, file, folder)
        for file in source.checkpoints:
            try:
                return _hub_file(source.repo, file, folder)
            except RemoteEntryNotFoundError:
                continue
    except HFValidationError:
        raise InputError(f"{source.repo}: neither a folder nor a hub name such as facebook/dinov2-small.") from None
    except HTTPError as error:
        raise OSError(str(error)) from error
    raise OSError(f"the model has no {' or '.join(source.checkpoints)}")


def _hub_file(repo: str, file: str, folder: Path) -> Path:
    """The hub's own cache is read, never written: it may be read-only, or pruned by other programs."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.errors import HfHubHTTPError

    cached = try_to_load_from_cache(repo, file)
    if not isinstance(cached, str):
        # With no network this fails at once, where the download would retry for half a minute.
        with suppress(HfHubHTTPError):
            get_hf_file_metadata(hf_hub_url(repo, file), timeout=constants.HF_HUB_ETAG_TIMEOUT)
        return Path(hf_hub_download(repo, file, local_dir=folder))
    with written_aside(folder / file) as aside:
        shutil.copyfile(cached, aside)
    return folder / file
