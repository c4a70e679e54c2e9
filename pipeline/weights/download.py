"""Fetching a publisher's file into a folder, whole and checked or not at all."""

import urllib.parse
import urllib.request
from pathlib import Path

from reelcap.extractors.hub.revisions import Revision, split_revision, wanted_revision
from reelcap.extractors.spec import Download, HubFiles
from reelcap.pipeline.weights.errors import DownloadError
from reelcap.pipeline.weights.hub import from_hub
from reelcap.pipeline.weights.web import from_address

Source = Download | HubFiles
"""Where weights are published."""


def fetch(source: Source, folder: Path, otherwise: str, revision: Revision | None = None) -> Path:
    """The source's checkpoint in `folder`, downloaded if it is not there. `otherwise` ends the message if that fails.

    `revision` is the one that a saved model has recorded, and replaces the one that the source's name asks for.
    """
    try:
        if isinstance(source, HubFiles):
            return from_hub(source, folder, revision)
        return from_address(source, folder)
    except OSError as error:
        url = address(source, revision)
        host = urllib.parse.urlsplit(url).hostname or url
        remedy = " ".join(getattr(error, "__notes__", ())) or _proxy_remedy()
        advice = f"{remedy} Or download" if remedy else "Download"
        message = f"Could not get {url} ({error}). {advice} it elsewhere and put it in {folder}, {otherwise}."
        raise DownloadError(message, f"{host}: {error}", remedy) from error


def address(source: Source, revision: Revision | None = None) -> str:
    """What to download by hand: the checkpoint's URL, and in words any files that go with it."""
    if isinstance(source, Download):
        return source.url
    repo, _ = split_revision(source.repo)
    commit = (revision or wanted_revision(source.repo)).commit
    url = f"https://huggingface.co/{repo}/resolve/{urllib.parse.quote(commit, '')}/{source.checkpoints[0]}"
    if source.optional:
        return f"{url} with the small files beside it"
    if source.configs:
        return f"{url} with {' and '.join(source.configs)}"
    return url


def _proxy_remedy() -> str:
    """Advice to check the proxy, if one is set. Its address is not shown, since it may hold a password."""
    proxies = {kind: url for kind, url in urllib.request.getproxies().items() if kind in ("https", "all")}
    if not proxies:
        return ""
    variables = " and ".join(f"{kind.upper()}_PROXY" for kind in proxies)
    advice = f"Check the proxy in {variables}."
    if any(url.startswith("socks") for url in proxies.values()):
        advice += " A SOCKS proxy is written socks5://HOST:PORT."
    return advice
