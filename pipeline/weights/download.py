"""Fetching a publisher's file into a folder, whole and checked or not at all."""

import hashlib
import http.client
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from data.atomic import written_aside
from data.errors import InputError
from extractors.sharded import SHARD_INDEX, WHOLE
from extractors.spec import Download, HubFiles
from pipeline.weights.hub import from_hub

TIMEOUT_SECONDS = 15
CHUNK_BYTES = 1 << 20


def fetch(source: Download | HubFiles, folder: Path, otherwise: str) -> Path:
    """The file in `folder`, fetched if it is not there. `otherwise` ends the message if that fails."""
    try:
        return from_hub(source, folder) if isinstance(source, HubFiles) else _from_address(source, folder)
    except (OSError, http.client.HTTPException) as error:
        cause = str(getattr(error, "reason", None) or error).strip().partition("\n")[0]
        remedy = "".join(f" {note}" for note in getattr(error, "__notes__", ())) or _proxy_remedy()
        raise InputError(
            f"Could not get {address(source)} ({cause}).{remedy} "
            f"{'Or download' if remedy else 'Download'} it elsewhere and put it in {folder}, {otherwise}."
        ) from error


def _proxy_remedy() -> str:
    """The addresses are not shown, since they may hold passwords."""
    proxies = {kind: url for kind, url in urllib.request.getproxies().items() if kind in ("https", "all")}
    if not proxies:
        return ""
    names = " and ".join(f"{kind.upper()}_PROXY" for kind in proxies)
    socks = any(url.startswith("socks") for url in proxies.values())
    return (
        f" Check the proxy in {names}."
        + socks * " A SOCKS proxy is written socks5://HOST:PORT, and serves only the hub."
    )


def fetch_files(repo: str, files: Sequence[str], folder: Path, otherwise: str) -> None:
    """Those files of a model on the hub that `folder` lacks."""
    if lacking := sorted((file for file in files if not (folder / file).is_file()), key=lambda file: file == WHOLE):
        last = (WHOLE, SHARD_INDEX) if lacking[-1] == WHOLE else (lacking[-1],)
        fetch(HubFiles(repo=repo, checkpoints=last, configs=tuple(lacking[:-1])), folder, otherwise)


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
