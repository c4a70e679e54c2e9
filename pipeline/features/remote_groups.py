"""Extracting a group whose videos are in a bucket: each batch is downloaded, and then extracted as local videos are."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from reelcap.data.addresses import RemoteFile
from reelcap.data.store.identity import Identity
from reelcap.data.store.store import Store
from reelcap.pipeline.features.groups import GroupResult, extract_to
from reelcap.pipeline.features.plan import Failure, Group, Wanted
from reelcap.pipeline.features.store_writer import StoreWriter
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.storage.remote.downloads import Batch, in_batches
from reelcap.pipeline.storage.remote.feature_mirror import FeatureMirror
from reelcap.pipeline.storage.remote.known_videos import KnownVideos

_TRIAL_FILES = 16
ClipsByFile = Mapping[RemoteFile, Sequence[Wanted]]


def extract_remote_group(
    group: Group, settings: ExtractSettings, cache: Path, on_video: Callable[[], None] | None = None
) -> GroupResult:
    """Compute the features that a group of remote clips lacks, as `extract_group` does for local ones.

    A new video's key is known only once it is here. The store may then turn out to have it, from another copy.
    """
    known = KnownVideos(cache)
    identities = {identity for clip in group.videos for identity in clip.identities}
    stores = {identity: Store(cache, identity) for identity in identities}
    mirror = FeatureMirror(group.mirror, cache) if group.mirror else None

    def count_as_done(clips: int) -> None:
        if on_video:
            for _ in range(clips):
                on_video()

    def extract_batch(batch: Batch) -> GroupResult:
        arrived = _on_this_disk(batch, clips_of)
        for store in stores.values():
            if mirror:
                mirror.pull(store, {clip.key for clip in arrived})
            if group.redo:  # the plan has retired the features of the videos that it knew
                store.retire({clip.key for clip in arrived if clip.source and clip.source not in known})
        known.add(batch.readings)
        wanted = [replace(clip, identities=lacking) for clip in arrived if (lacking := _lacking(clip, stores))]
        lost = _lost(batch, clips_of)
        count_as_done(len(arrived) - len(wanted) + len(lost))
        result = extract_to(writer, Group(tuple(wanted), time.time_ns(), group.plugins), settings, cache, on_video)
        addresses = {str(path): file.address for file, path in batch.paths.items()}
        unread = [replace(failure, path=addresses[failure.path]) for failure in result.failed]
        return replace(result, failed=lost + unread)

    # An earlier attempt at this task may have stored some.
    left = [clip for clip in group.videos if group.redo or _lacking(_as_known(clip, known), stores)]
    count_as_done(len(group.videos) - len(left))
    clips_of = _by_file(left)
    with closing(StoreWriter(cache)) as writer, closing(in_batches(clips_of, settings, cache)) as batches:
        results = [extract_batch(batch) for batch in batches]
    extracted = sum(result.extracted for result in results)
    failed = sorted((failure for result in results for failure in result.failed), key=lambda failure: failure.video)
    devices = tuple({device for result in results for device in result.devices})
    return GroupResult(extracted, failed, devices, cached=len(group.videos) - extracted - len(failed))


@contextmanager
def readable(clips: Sequence[Wanted], settings: ExtractSettings, cache: Path) -> Iterator[Sequence[Wanted]]:
    """Clips that a trial can decode during the block: all if they are local, and else those of a few videos."""
    clips_of = _by_file(clips)
    if not clips_of:
        yield clips
        return
    sample = list(clips_of)[:: 1 + len(clips_of) // _TRIAL_FILES]
    with closing(in_batches(sample, settings, cache)) as batches:
        yield _on_this_disk(next(batches), clips_of)


def _by_file(clips: Sequence[Wanted]) -> ClipsByFile:
    clips_of = defaultdict(list)
    for clip in clips:
        if clip.source:
            clips_of[clip.source].append(clip)
    return clips_of


def _as_known(clip: Wanted, known: KnownVideos) -> Wanted:
    return replace(clip, reading=known.reading(clip.source)) if clip.source else clip


def _on_this_disk(batch: Batch, clips_of: ClipsByFile) -> list[Wanted]:
    """The clips of a batch's videos, with the paths and readings of the downloaded files."""
    return [
        replace(clip, path=path, reading=batch.readings[file])
        for file, path in batch.paths.items()
        for clip in clips_of[file]
    ]


def _lost(batch: Batch, clips_of: ClipsByFile) -> list[Failure]:
    """A failure for each clip whose video did not arrive."""
    return [
        Failure(clip.video, file.address, reason) for file, reason in batch.failed.items() for clip in clips_of[file]
    ]


def _lacking(clip: Wanted, stores: Mapping[Identity, Store]) -> tuple[Identity, ...]:
    return tuple(identity for identity in clip.identities if clip.key not in stores[identity])
