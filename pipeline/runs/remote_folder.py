"""`--out` at an address. The run works in a local copy, under the usual guard, and is uploaded when it is whole.

A bucket has no lock. Of two runs that start together, only one can create the marker. Of two that upload together, only
one can create the next numbered note, which lists what it is about to write. The ledger is removed first and written
last, so a run with a note and no ledger is unfinished, and its files are still known for Reelcap's own.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reelcap.data.addresses import Address, Location
from reelcap.data.digests import file_digest
from reelcap.data.errors import InputError
from reelcap.data.mirrors import mirror_path
from reelcap.pipeline.model_folder.card import CARD
from reelcap.pipeline.runs.folder import claimed, not_a_run, require_claimable, require_same_run
from reelcap.pipeline.storage.output_folder import LEDGER, LOCK, RUN_MARKER, UPLOADS, OutputFolder
from reelcap.pipeline.storage.remote import bucket
from reelcap.pipeline.storage.remote.bucket import RemoteFolder
from reelcap.pipeline.storage.remote.copies import add_empty_files
from reelcap.pipeline.storage.remote.scratch import scratch_folder

_SIGNS_OF_A_WHOLE_RUN = (CARD, "metrics.json", "results.json")
"""These are uploaded after the rest, for the sake of readers who do not look at the ledger."""


@contextmanager
def claimed_anywhere(
    out: Location, identity: dict[str, object], outputs: list[str], overwrite: bool, cache: Path
) -> Iterator[OutputFolder]:
    """Hold a folder or an address for a run, as `claimed` does. The run writes to the guard's `path`."""
    if not isinstance(out, Address):
        with claimed(out, identity, outputs, overwrite) as folder:
            yield folder
        return
    with scratch_folder(cache) as scratch:
        working = mirror_path(out, scratch)
        remote = _listed_for_run(out, working, identity, overwrite)
        ledger = _download_own_files(remote, working) if remote.files else b""
        before = _digests(working)
        with claimed(working, identity, outputs, overwrite) as folder, _marked(remote, working):
            yield folder
        _upload(remote, working, before, ledger)


def require_claimable_anywhere(out: Location, identity: dict[str, object], overwrite: bool, cache: Path) -> None:
    """For a dry run: refuse a folder or an address that has other files or another run. Nothing is written there."""
    if not isinstance(out, Address):
        require_claimable(out, identity, overwrite)
        return
    with scratch_folder(cache) as scratch:
        _listed_for_run(out, mirror_path(out, scratch), identity, overwrite)


def _listed_for_run(out: Address, working: Path, identity: dict[str, object], overwrite: bool) -> RemoteFolder:
    """List `out`, and copy its marker to `working`. It is refused if it is not this run's to write to.

    Another run's marker counts even without outputs, since that run may be at work on another machine.
    """
    bucket.require_writable(out)
    for key, value in identity.items():
        if key.endswith("start_from") and f"{value}/".startswith(f"{out}/"):
            raise InputError(f"{out}: holds the model to be fine-tuned, which would be lost. Give another --out.")
    remote = bucket.list_files(out)
    file = None if remote.files else bucket.file_at(out)
    if file and file.size_bytes:  # an empty one marks a folder
        raise InputError(f"{out}: is a file, so it is left alone. Give a new or empty folder.")
    working.mkdir(parents=True)
    if RUN_MARKER in remote.files:
        bucket.download(remote.files[RUN_MARKER], working / RUN_MARKER)
        if not overwrite:
            require_same_run(working, identity)
    elif remote.files or remote.odd_names:
        raise not_a_run(out)
    return remote


def _download_own_files(remote: RemoteFolder, working: Path) -> bytes:
    """Give `working` the files that Reelcap wrote, and an empty file for each of the others. Returns their ledger."""
    parts = [name for name in (_note_name(_last_upload(remote)), LEDGER) if name in remote.files]
    ledger = b"".join(bucket.read(remote.address / name) or b"" for name in parts)
    (working / LEDGER).write_bytes(ledger)
    add_empty_files(remote, working)
    guard = OutputFolder(working, "run", overwrite=False, may_replace=())
    own = [name for name in remote.files if guard.knows(working / name)]
    bucket.each(lambda name: bucket.download(remote.files[name], working / name), own)
    return ledger


@contextmanager
def _marked(remote: RemoteFolder, working: Path) -> Iterator[None]:
    """Have a marker at the address during the block. A new one is removed again if the run fails with no upload."""
    if RUN_MARKER in remote.files:
        yield
        return
    if not bucket.create(remote.address / RUN_MARKER, (working / RUN_MARKER).read_bytes()):
        raise InputError(f"{remote.address}: another run is writing there now. Give another --out.")
    try:
        yield
    except BaseException:
        with suppress(bucket.BucketError):
            if not _last_upload(bucket.list_files(remote.address)):
                bucket.remove(remote.address / RUN_MARKER)
        raise


def _upload(remote: RemoteFolder, working: Path, before: dict[str, str | None], ledger: bytes) -> None:
    """Make the address hold what `working` does. `before` and `ledger` describe what it had when the run began."""
    out = remote.address
    after = _digests(working)
    changed = [name for name, digest in after.items() if digest != before.get(name)]
    removed = before.keys() - after.keys()
    now = bucket.list_files(out)
    is_untouched = all(now.files.get(name) == remote.files.get(name) for name in [*changed, *removed])
    lines = dict.fromkeys((ledger + (working / LEDGER).read_bytes()).splitlines())
    if not (is_untouched and bucket.create(out / _note_name(_last_upload(remote) + 1), b"\n".join(lines))):
        raise InputError(
            f"{out}: was written to during this run, so it is left alone. Run again, perhaps with another --out: "
            "the work is in the cache."
        )

    def upload(name: str) -> None:
        bucket.write(out / name, working / name)

    if LEDGER in remote.files:
        bucket.remove(out / LEDGER)
    bucket.each(lambda name: bucket.remove(out / name), removed)
    upload(RUN_MARKER)
    last = [name for name in changed if Path(name).name in _SIGNS_OF_A_WHOLE_RUN]
    bucket.each(upload, [name for name in changed if name not in last])
    bucket.each(upload, last)
    upload(LEDGER)


def _digests(working: Path) -> dict[str, str | None]:
    """The digest of each of a run's files but the guard's own, by its path within the run."""
    names = {path: path.relative_to(working).as_posix() for path in working.rglob("*") if path.is_file()}
    return {name: file_digest(path) for path, name in names.items() if name not in (LEDGER, LOCK, RUN_MARKER)}


def _note_name(number: int) -> str:
    return f"{UPLOADS}/{number}.jsonl"


def _last_upload(remote: RemoteFolder) -> int:
    """The number of the newest note of an upload, or 0 if there is none."""
    notes = (re.fullmatch(rf"{re.escape(UPLOADS)}/([0-9]+)\.jsonl", name) for name in remote.files)
    return max((int(note[1]) for note in notes if note), default=0)
