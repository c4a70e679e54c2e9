"""Files from the Hugging Face hub, through its own client, so that its tokens, mirrors and proxies apply."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from reelcap.data.atomic import write_text
from reelcap.data.digests import file_digest
from reelcap.data.errors import InputError
from reelcap.extractors.hub.revisions import MAIN, Revision, is_commit, names_commit, split_revision, wanted_revision
from reelcap.extractors.sharded import SHARD_INDEX, shards
from reelcap.extractors.spec import HubFiles
from reelcap.pipeline.weights.retries import cause_of, retry_request, retry_transfer, status_of

if TYPE_CHECKING:
    from huggingface_hub import HfFileMetadata

COMMIT = ".commit"
"""In a folder of weights, the commit that they came from."""
_INCOMING, _LOCK = ".incoming", ".lock"


class _NoSuchFile(OSError):
    """The server has no file of this name at this revision."""


def from_hub(source: HubFiles, folder: Path, revision: Revision | None = None) -> Path:
    """The files that `folder` lacks. The checkpoint comes last, so a folder that has it, with any shards, is complete.

    A failure is an `OSError`, with its remedy as a note if that is known.
    """
    repo, revision = split_revision(source.repo)[0], revision or _first_revision(source, folder)
    for file in source.configs:
        try:
            is_new, revision = not (folder / file).is_file(), _obtain(repo, file, revision, folder)
        except _NoSuchFile:
            if file in source.optional:
                continue
            raise
        try:
            if source.check:
                source.check(folder / file)
        except Exception:
            if is_new:  # or it would stay in the way after its publisher has corrected it
                (folder / file).unlink()
            raise
    absent = []
    for file in [file for file in source.checkpoints if file in revision.files] or source.checkpoints:
        try:
            revision = _obtain(repo, file, revision, folder)
        except _NoSuchFile as error:
            absent.append(error)
            continue
        for shard in shards(folder / file):
            _obtain(repo, shard.name, revision, folder)
        return folder / file
    raise absent[0]


def checkpoint_bytes(source: HubFiles, scratch: Path) -> int:
    """The size of the checkpoint that `from_hub` would bring. Only an index of shards is fetched, into `scratch`."""
    repo, revision = split_revision(source.repo)[0], _first_revision(source, scratch)
    for file in source.checkpoints:
        with suppress(_NoSuchFile):
            if file == SHARD_INDEX:
                _obtain(repo, file, revision, scratch)
                total = json.loads((scratch / file).read_bytes())["metadata"]["total_size"]
                (scratch / file).unlink()
                return total
            cached = _cached(repo, file, revision.commit)
            return cached.stat().st_size if cached else _locate(repo, file, revision)[1].size or 0
    raise _NoSuchFile(f"the server has no {source.checkpoints[0]} of {repo}")


def commit_in(folder: Path) -> str:
    """Empty if it is not known. The hub's client leaves a note of its own where it downloads straight to a folder."""
    for path in (folder / COMMIT, *sorted(folder.glob(".cache/huggingface/download/*.metadata"), reverse=True)):
        with suppress(OSError, ValueError):
            if is_commit(commit := path.read_text().partition("\n")[0]):
                return commit
    return ""


def _first_revision(source: HubFiles, folder: Path) -> Revision:
    """A branch may move, so it gives way to the commit of the files that this machine has already."""
    repo, wanted = split_revision(source.repo)[0], wanted_revision(source.repo)
    if is_commit(wanted.commit):
        return wanted
    if any(folder.glob("[!.]*")) and (commit := commit_in(folder)):
        return Revision(commit)
    for file in source.checkpoints:
        if cached := _cached(repo, file, wanted.commit):
            return Revision(cached.parents[file.count("/")].name)
    return wanted


def _obtain(repo: str, file: str, revision: Revision, folder: Path) -> Revision:
    """The revision, with the commit for which a branch or a tag stood, so that the next file comes from the same."""
    if (folder / file).is_file():
        return revision
    digest = revision.files.get(file)
    cached = _cached(repo, file, revision.commit) if is_commit(revision.commit) else None
    if not cached and digest and (on_main := _cached(repo, file, MAIN)) and file_digest(on_main) == digest:
        cached = on_main
    served_as, found = (revision.commit, None) if cached else _locate(repo, file, revision)
    if found and not is_commit(revision.commit):
        revision = replace(revision, commit=found.commit_hash or revision.commit)
    with _incoming(folder) as incoming:
        if not (folder / file).is_file():  # another process may have brought it meanwhile
            for parent in ((incoming / file).parent, (folder / file).parent):
                parent.mkdir(parents=True, exist_ok=True)
            if cached:
                shutil.copyfile(cached, incoming / file)
            else:
                _download(repo, file, served_as, incoming, by_xet=bool(found and found.xet_file_data))
            if digest and (actual := file_digest(incoming / file) or "") != digest:
                raise _other_file(file, revision, served_as, actual)
            write_text(folder / COMMIT, revision.commit)
            (incoming / file).replace(folder / file)
    return revision


def _cached(repo: str, file: str, revision: str) -> Path | None:
    """The hub's own cache is read, never written: it may be read-only, or pruned by other programs."""
    from huggingface_hub import try_to_load_from_cache

    with _explained(repo, file):
        cached = try_to_load_from_cache(repo, file, revision=revision)
    return Path(cached) if isinstance(cached, str) else None


def _locate(repo: str, file: str, revision: Revision) -> tuple[str, "HfFileMetadata"]:
    """The revision to ask the server for. A mirror may have only the main branch, which will do if it is the same."""
    try:
        return revision.commit, _metadata(repo, file, revision.commit)
    except OSError as error:
        if revision.commit == MAIN or status_of(error.__cause__ or error) not in (400, 403, 404):
            raise
    found = _metadata(repo, file, MAIN)
    if file in revision.files or names_commit(revision.commit, found.commit_hash or ""):
        return MAIN, found
    absent = _NoSuchFile(f"the server has no {file} at revision {revision.commit}")
    absent.add_note("Check the revision. If the server is a mirror of main branches, put @main after the name.")
    raise absent


def _metadata(repo: str, file: str, revision: str) -> "HfFileMetadata":
    """With no network this fails at once, where the download would retry for half a minute and hide the cause."""
    import huggingface_hub as hub

    with _explained(repo, file):
        url = hub.hf_hub_url(repo, file, revision=revision)
        return retry_request(partial(hub.get_hf_file_metadata, url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT), repo)


def _download(repo: str, file: str, revision: str, folder: Path, by_xet: bool) -> None:
    import huggingface_hub as hub

    with _explained(repo, file, by_xet and not hub.constants.HF_HUB_DISABLE_XET):
        retry_transfer(lambda: hub.hf_hub_download(repo, file, revision=revision, local_dir=folder), repo)


@contextmanager
def _incoming(folder: Path) -> Iterator[Path]:
    """Where a file stays until it has been checked. One process at a time has it."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _LOCK):
        shutil.rmtree(folder / _INCOMING, ignore_errors=True)
        try:
            yield folder / _INCOMING
        finally:
            shutil.rmtree(folder / _INCOMING, ignore_errors=True)


def _other_file(file: str, revision: Revision, served_as: str, digest: str) -> OSError:
    digests = f"digest {digest[:12]}, not {revision.files[file][:12]}"
    if served_as == revision.commit:
        return OSError(f"its {file} came with other contents: {digests}")
    error = OSError(f"the server lacks revision {revision.commit[:12]}, and its main has another {file}: {digests}")
    error.add_note("If HF_ENDPOINT names a mirror, unset it or name one that has this revision.")
    return error


@contextmanager
def _explained(repo: str, file: str, by_xet: bool = False) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.HFValidationError as error:
        raise InputError(f"{repo}: neither a folder nor a hub name such as facebook/dinov2-small.") from error
    except Exception as error:  # its transports, proxies and Xet each have errors of their own
        cause, remedy = cause_of(error), ""
        if isinstance(error, errors.GatedRepoError):
            cause = "the model is gated"
            remedy = f"Accept its terms at https://huggingface.co/{repo}, and set HF_TOKEN to a token of that account."
        elif isinstance(error, errors.RepositoryNotFoundError):
            cause, remedy = f"the hub has no model called {repo}", "Check its spelling. If it is private, set HF_TOKEN."
        elif status_of(error) == 404:
            raise _NoSuchFile(f"the server has no {file} of {repo}") from error
        elif status_of(error) == 401:
            cause, remedy = "the hub refuses access", f"Check the spelling of {repo}, and correct or unset HF_TOKEN."
        elif by_xet:
            remedy = "It comes by Xet, whose servers some networks block. Set HF_HUB_DISABLE_XET=1 to use plain HTTPS."
        explained = OSError(cause)
        if remedy:
            explained.add_note(remedy)
        raise explained from error
