"""Files from the Hugging Face hub, through its own client, so that its tokens, mirrors and proxies apply."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from reelcap.data.atomic import write_text
from reelcap.data.digests import file_digest
from reelcap.data.errors import InputError
from reelcap.extractors.hub.files import config_names
from reelcap.extractors.hub.revisions import MAIN, Revision, is_commit, names_commit, split_revision, wanted_revision
from reelcap.extractors.sharded import SHARD_INDEX, shards
from reelcap.extractors.spec import HubFiles
from reelcap.pipeline.weights.retries import cause_of, retry_request, retry_transfer, status_of

if TYPE_CHECKING:
    from huggingface_hub import HfFileMetadata

COMMIT = ".commit"
"""In a folder of weights, the commit that they came from."""
_INCOMING = ".incoming"
_LOCK = ".lock"


class _NoSuchFile(OSError):
    """The server has no file of this name at this revision."""


def from_hub(source: HubFiles, folder: Path, revision: Revision | None = None) -> Path:
    """Download those of the source's files that `folder` lacks, and give the path of its checkpoint.

    The checkpoint comes last, so a folder that has it, with any shards, is complete. A failure is an `OSError`, with
    its remedy as a note if that is known.
    """
    revision = _obtain_configs(source, revision or _first_revision(source, folder), folder)
    return _obtain_checkpoint(source, revision, folder)


def checkpoint_bytes(source: HubFiles, scratch: Path) -> int:
    """The size of the checkpoint that `from_hub` would bring. Only an index of shards is fetched, into `scratch`."""
    repo, _ = split_revision(source.repo)
    revision = _first_revision(source, scratch)
    for file in source.checkpoints:
        with suppress(_NoSuchFile):
            if file == SHARD_INDEX:
                _obtain(repo, file, revision, scratch)
                total = json.loads((scratch / file).read_bytes())["metadata"]["total_size"]
                (scratch / file).unlink()
                return total
            if cached := _in_hub_cache(repo, file, revision.commit):
                return cached.stat().st_size
            _, metadata = _find_on_server(repo, file, revision)
            return metadata.size or 0
    raise _NoSuchFile(f"the server has no {source.checkpoints[0]} of {repo}")


def commit_in(folder: Path) -> str:
    """The commit from which the files in `folder` came; empty if that is not known.

    Besides our own note, it reads the one that the hub's client leaves where it downloads straight to a folder.
    """
    notes_of_the_client = sorted(folder.glob(".cache/huggingface/download/*.metadata"), reverse=True)
    for path in (folder / COMMIT, *notes_of_the_client):
        with suppress(OSError, ValueError):
            commit = path.read_text().partition("\n")[0]
            if is_commit(commit):
                return commit
    return ""


def _first_revision(source: HubFiles, folder: Path) -> Revision:
    """The revision with which a download into `folder` begins.

    A branch may move, so it gives way to the commit of any files that this machine has already.
    """
    repo, _ = split_revision(source.repo)
    wanted = wanted_revision(source.repo)
    if is_commit(wanted.commit):
        return wanted
    has_files = any(folder.glob("[!.]*"))
    if has_files and (commit := commit_in(folder)):
        return Revision(commit)
    for file in source.checkpoints:
        if cached := _in_hub_cache(repo, file, wanted.commit):
            snapshot = cached.parents[file.count("/")]  # which is named for its commit
            return Revision(snapshot.name)
    return wanted


def _obtain_configs(source: HubFiles, revision: Revision, folder: Path) -> Revision:
    """Get the source's small files, and have it check each. Gives the revision, with any branch now as its commit."""
    repo, _ = split_revision(source.repo)
    for config in source.configs:
        held = [file for file in config_names(config) if (folder / file).is_file()]
        try:
            file, revision = _obtain_first(repo, held or config_names(config), revision, folder)
        except _NoSuchFile:
            if config in source.optional:
                continue
            raise
        try:
            if source.check:
                source.check(folder / file)
        except Exception:
            if not held:  # or it would stay in the way after its publisher has corrected it
                (folder / file).unlink()
            raise
    return revision


def _obtain_checkpoint(source: HubFiles, revision: Revision, folder: Path) -> Path:
    """Get the first of the source's alternative checkpoints that the revision has, with any shards of it."""
    repo, _ = split_revision(source.repo)
    file, revision = _obtain_first(repo, source.checkpoints, revision, folder)
    for shard in shards(folder / file):
        _obtain(repo, shard.name, revision, folder)
    return folder / file


def _obtain_first(repo: str, files: Sequence[str], revision: Revision, folder: Path) -> tuple[str, Revision]:
    """Get the first of some alternative files that the revision has. Gives its name, and what `_obtain` gives."""
    recorded = [file for file in files if file in revision.files]
    errors = []
    for file in recorded or files:
        try:
            return file, _obtain(repo, file, revision, folder)
        except _NoSuchFile as error:
            errors.append(error)
    raise errors[0]


def _obtain(repo: str, file: str, revision: Revision, folder: Path) -> Revision:
    """Put one file in `folder`, from the hub's own cache or else the server, and check any digest that is known.

    Gives the revision with the commit for which a branch or a tag stood, so that the next file comes from the same.
    """
    if (folder / file).is_file():
        return revision
    served_as = revision.commit
    by_xet = False
    cached = _cached_copy(repo, file, revision)
    if not cached:
        served_as, metadata = _find_on_server(repo, file, revision)
        by_xet = bool(metadata.xet_file_data)
        if not is_commit(revision.commit):
            revision = replace(revision, commit=metadata.commit_hash or revision.commit)
    with _incoming(folder) as incoming:
        if (folder / file).is_file():  # another process has brought it meanwhile
            return revision
        (incoming / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        if cached:
            shutil.copyfile(cached, incoming / file)
        else:
            _download(repo, file, served_as, incoming, by_xet)
        _require_digest(incoming, file, revision, served_as)
        write_text(folder / COMMIT, revision.commit)
        (incoming / file).replace(folder / file)
    return revision


def _cached_copy(repo: str, file: str, revision: Revision) -> Path | None:
    """The file of this very revision in the hub's own cache: under its commit, or under main with the same digest."""
    if is_commit(revision.commit) and (cached := _in_hub_cache(repo, file, revision.commit)):
        return cached
    digest = revision.files.get(file)
    on_main = _in_hub_cache(repo, file, MAIN) if digest else None
    return on_main if on_main and file_digest(on_main) == digest else None


def _in_hub_cache(repo: str, file: str, revision: str) -> Path | None:
    """The file in the hub's own cache, if it is there. We never write there: it may be read-only, or be pruned."""
    from huggingface_hub import try_to_load_from_cache

    with _explained(repo, file):
        cached = try_to_load_from_cache(repo, file, revision=revision)
    return Path(cached) if isinstance(cached, str) else None


def _find_on_server(repo: str, file: str, revision: Revision) -> tuple[str, "HfFileMetadata"]:
    """The revision under which the server has the file, and what it says of the file.

    A mirror may have only the main branch, which will do if it is the same commit or the file's digest can be checked.
    """
    try:
        return revision.commit, _metadata(repo, file, revision.commit)
    except OSError as error:
        if revision.commit == MAIN or status_of(error.__cause__ or error) not in (400, 403, 404):
            raise
    on_main = _metadata(repo, file, MAIN)
    if file in revision.files or names_commit(revision.commit, on_main.commit_hash or ""):
        return MAIN, on_main
    absent = _NoSuchFile(f"the server has no {file} at revision {revision.commit}")
    absent.add_note("Check the revision. If the server is a mirror of main branches, put @main after the name.")
    raise absent


def _metadata(repo: str, file: str, revision: str) -> "HfFileMetadata":
    """Ask the server about a file. With no network this fails at once, where a download would retry and hide why."""
    import huggingface_hub as hub

    with _explained(repo, file):
        url = hub.hf_hub_url(repo, file, revision=revision)
        return retry_request(partial(hub.get_hf_file_metadata, url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT), repo)


def _download(repo: str, file: str, revision: str, folder: Path, by_xet: bool) -> None:
    """Download one file into `folder`. `by_xet` says that the server has it in Xet, its storage for large files."""
    import huggingface_hub as hub

    with _explained(repo, file, by_xet and not hub.constants.HF_HUB_DISABLE_XET):
        retry_transfer(lambda: hub.hf_hub_download(repo, file, revision=revision, local_dir=folder), repo)


@contextmanager
def _incoming(folder: Path) -> Iterator[Path]:
    """The subfolder in which a file stays until it has been checked. One process at a time has it."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _LOCK):
        shutil.rmtree(folder / _INCOMING, ignore_errors=True)
        try:
            yield folder / _INCOMING
        finally:
            shutil.rmtree(folder / _INCOMING, ignore_errors=True)


def _require_digest(folder: Path, file: str, revision: Revision, served_as: str) -> None:
    """Refuse a file that the server gave as of `served_as`, if `revision` knows another digest for it."""
    expected = revision.files.get(file)
    if not expected:
        return
    actual = file_digest(folder / file) or ""
    if actual == expected:
        return
    digests = f"digest {actual[:12]}, not {expected[:12]}"
    if served_as == revision.commit:
        raise OSError(f"its {file} came with other contents: {digests}")
    error = OSError(f"the server lacks revision {revision.commit[:12]}, and its main has another {file}: {digests}")
    error.add_note("If HF_ENDPOINT names a mirror, unset it or name one that has this revision.")
    raise error


@contextmanager
def _explained(repo: str, file: str, by_xet: bool = False) -> Iterator[None]:
    """A block in which the errors of the hub's client become an `OSError` with a plain cause and any remedy."""
    from huggingface_hub import errors

    try:
        yield
    except errors.HFValidationError as error:
        raise InputError(f"{repo}: neither a folder nor a hub name such as facebook/dinov2-small.") from error
    except Exception as error:  # its transports, proxies and Xet each have errors of their own
        cause = cause_of(error)
        remedy = ""
        if isinstance(error, errors.GatedRepoError):
            cause = "the model is gated"
            remedy = f"Accept its terms at https://huggingface.co/{repo}, and set HF_TOKEN to a token of that account."
        elif isinstance(error, errors.RepositoryNotFoundError):
            cause = f"the hub has no model called {repo}"
            remedy = "Check its spelling. If it is private, set HF_TOKEN."
        elif status_of(error) == 404:
            raise _NoSuchFile(f"the server has no {file} of {repo}") from error
        elif status_of(error) == 401:
            cause = "the hub refuses access"
            remedy = f"Check the spelling of {repo}, and correct or unset HF_TOKEN."
        elif by_xet:
            remedy = "It comes by Xet, whose servers some networks block. Set HF_HUB_DISABLE_XET=1 to use plain HTTPS."
        explained = OSError(cause)
        if remedy:
            explained.add_note(remedy)
        raise explained from error
