"""Files from the Hugging Face hub, through its own client, so that its tokens, mirrors and proxies apply."""

import shutil
from pathlib import Path

from data.atomic import written_aside
from data.errors import InputError
from extractors.sharded import shards
from extractors.spec import HubFiles


class _NoSuchFile(OSError):
    """The model is there, and has no file of this name."""


def from_hub(source: HubFiles, folder: Path) -> Path:
    """The checkpoint comes last, so a folder that has it, with any shards, is complete.

    A failure is an `OSError`, with its remedy as a note if that is known.
    """
    for file in source.configs:
        _hub_file(source.repo, file, folder)
    for file in source.checkpoints:
        try:
            checkpoint = _hub_file(source.repo, file, folder)
        except _NoSuchFile:
            continue
        for shard in shards(checkpoint):
            _hub_file(source.repo, shard.name, folder)
        return checkpoint
    raise _NoSuchFile(f"the model has no {' or '.join(source.checkpoints)}")


def _hub_file(repo: str, file: str, folder: Path) -> Path:
    """The hub's own cache is read, never written: it may be read-only, or pruned by other programs."""
    import huggingface_hub as hub

    by_xet = False
    try:
        if not isinstance(cached := hub.try_to_load_from_cache(repo, file), str):
            # With no network this fails at once, where the download would retry for half a minute and hide the cause.
            found = hub.get_hf_file_metadata(hub.hf_hub_url(repo, file), timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
            by_xet = found.xet_file_data is not None and not hub.constants.HF_HUB_DISABLE_XET
            return Path(hub.hf_hub_download(repo, file, local_dir=folder))
    except Exception as error:  # its transports, proxies and Xet each have errors of their own
        raise _explained(error, repo, file, by_xet) from error
    with written_aside(folder / file) as aside:
        shutil.copyfile(cached, aside)
    return folder / file


def _explained(error: Exception, repo: str, file: str, by_xet: bool) -> Exception:
    from huggingface_hub import errors

    if isinstance(error, errors.HFValidationError):
        return InputError(f"{repo}: neither a folder nor a hub name such as facebook/dinov2-small.")
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return _NoSuchFile(f"the model has no {file}")
    cause, remedy = str(error) or type(error).__name__, ""
    if isinstance(error, errors.GatedRepoError):
        cause = "the model is gated"
        remedy = f"Accept its terms at https://huggingface.co/{repo}, and set HF_TOKEN to a token of that account."
    elif isinstance(error, errors.RepositoryNotFoundError):
        cause, remedy = f"the hub has no model called {repo}", "Check its spelling. If it is private, set HF_TOKEN."
    elif isinstance(error, errors.HfHubHTTPError) and error.response.status_code == 401:
        cause, remedy = "the hub refuses access", f"Check the spelling of {repo}, and correct or unset HF_TOKEN."
    elif by_xet:
        remedy = "It comes by Xet, whose servers some networks block. Set HF_HUB_DISABLE_XET=1 to use plain HTTPS."
    explained = OSError(cause)
    if remedy:
        explained.add_note(remedy)
    return explained
