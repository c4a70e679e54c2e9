"""Fetching a publisher's file into a folder, whole and checked or not at all."""

import urllib.parse
import urllib.request
from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.extractors.hub.revisions import Revision, split_revision, wanted_revision
from reelcap.extractors.spec import Download, HubFiles
from reelcap.pipeline.weights.hub import from_hub
from reelcap.pipeline.weights.web import from_address


class DownloadError(InputError):
    """A file that cannot be had on this machine, and perhaps can on another."""

    def __init__(self, message: str, cause: str = "", remedy: str = "") -> None:
        super().__init__(message)
        self.cause, self.remedy = cause, remedy


def fetch(source: Download | HubFiles, folder: Path, otherwise: str, revision: Revision | None = None) -> Path:
    """The file in `folder`, fetched if it is not there. `otherwise` ends the message if that fails.

    `revision` is the one that a saved model has recorded, and replaces the one that the source's name asks for.
    """
    try:
        return from_hub(source, folder, revision) if isinstance(source, HubFiles) else from_address(source, folder)
    except OSError as error:
        where, remedy = address(source, revision), " ".join(getattr(error, "__notes__", ())) or _proxy_remedy()
        advice = f"{remedy} Or download" if remedy else "Download"
        raise DownloadError(
            f"Could not get {where} ({error}). {advice} it elsewhere and put it in {folder}, {otherwise}.",
            f"{urllib.parse.urlsplit(where).hostname or where}: {error}",
            remedy,
        ) from error


def _proxy_remedy() -> str:
    """The addresses are not shown, since they may hold passwords."""
    proxies = {kind: url for kind, url in urllib.request.getproxies().items() if kind in ("https", "all")}
    if not proxies:
        return ""
    names = " and ".join(f"{kind.upper()}_PROXY" for kind in proxies)
    socks = any(url.startswith("socks") for url in proxies.values())
    return f"Check the proxy in {names}." + socks * " A SOCKS proxy is written socks5://HOST:PORT."


def address(source: Download | HubFiles, revision: Revision | None = None) -> str:
    if isinstance(source, Download):
        return source.url
    repo, commit = split_revision(source.repo)[0], (revision or wanted_revision(source.repo)).commit
    beside = "the small files beside it" if source.optional else " and ".join(source.configs)
    companions = f" with {beside}" if beside else ""
    return f"https://huggingface.co/{repo}/resolve/{urllib.parse.quote(commit, '')}/{source.checkpoints[0]}{companions}"
