"""Extracting one planned group of videos into the store."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from reelcap.data.processes import keep_freed_memory
from reelcap.data.spans import WHOLE, Span
from reelcap.data.store.damage import Refusals
from reelcap.data.store.identity import Identity
from reelcap.data.store.store import Store
from reelcap.data.video.messages import Failed
from reelcap.pipeline.devices.choice import device_name
from reelcap.pipeline.features.plan import Failure, Group, Wanted, by_digest
from reelcap.pipeline.features.store_writer import StoreWriter
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.plugins import install, require_installed

if TYPE_CHECKING:
    from reelcap.pipeline.features.compute import Extracted

LARGE_FILE_RATIO = 4
"""A file that is this many times the median size is decoded first."""


@dataclass(frozen=True)
class GroupResult:
    """How many clips of a group are now in the store, which failed, and the devices that did the work."""

    extracted: int
    failed: list[Failure]
    devices: tuple[str, ...] = field(default=(), compare=False)
    cached: int = 0
    """The remote clips that, once downloaded, turned out to be in the store. They are not among the `extracted`."""


@dataclass
class _FileWork:
    """What is left to extract from one file."""

    file: Wanted
    """Any of its clips, for the file's path and reading."""
    clips: dict[Span, list[Wanted]]
    """The clips that share each span, in the order in which the decoder gives the spans."""
    identities: list[Identity]


def extract_group(
    group: Group, settings: ExtractSettings, cache: Path, on_video: Callable[[], None] | None = None
) -> GroupResult:
    """Compute the features that a group's clips lack, and write them to the store. `on_video` is called for each clip.

    It is safe to retry: what an earlier attempt or another run has stored since the plan is not computed again.
    """
    with closing(StoreWriter(cache)) as writer:
        return extract_to(writer, group, settings, cache, on_video)


def extract_to(
    writer: StoreWriter, group: Group, settings: ExtractSettings, cache: Path, on_video: Callable[[], None] | None
) -> GroupResult:
    """Do the work of `extract_group`, with a writer that may hold the last features until the caller closes it."""
    from reelcap.pipeline.features.compute import Extracted, VideoToExtract, extract_videos
    from reelcap.pipeline.features.networks import load_network

    def count_as_done(clips: int) -> None:
        if on_video:
            for _ in range(clips):
                on_video()

    keep_freed_memory()
    install(group.plugins)
    files = _work_left(group, cache)
    clips_left = sum(len(clips) for work in files for clips in work.clips.values())
    count_as_done(len(group.videos) - clips_left)

    videos = [
        VideoToExtract(work.file.path, work.identities, tuple(work.clips), work.file.reading.file) for work in files
    ]
    needed = dict.fromkeys(identity for work in files for identity in work.identities)
    networks = {identity: load_network(identity, settings, cache) for identity in needed}
    require_installed(group.plugins)
    failed = []
    with closing(extract_videos(videos, networks, settings)) as outcomes:
        for item in outcomes:
            match item:
                case (position, Extracted() as extracted) if files[position].clips:
                    count_as_done(_store_next_span(files[position], extracted, writer))
                case (position, Failed() as failure):
                    failures = _fail_the_rest(files[position], failure, cache)
                    failed += failures
                    count_as_done(len(failures))
            writer.flush_if_due()
    devices = tuple({device_name(network.device) for network in networks.values()})
    return GroupResult(len(group.videos) - len(failed), sorted(failed, key=lambda failure: failure.video), devices)


def _work_left(group: Group, cache: Path) -> list[_FileWork]:
    """The group's files, in the order in which to decode them, without what has been stored since the plan."""
    identities = {identity for wanted in group.videos for identity in wanted.identities}
    stores = {identity: Store(cache, identity, since_ns=group.planned_ns) for identity in identities}
    files = [_file_work(clips, stores) for clips in _large_first(by_digest(group.videos))]
    return [work for work in files if work.clips]


def _file_work(clips: list[Wanted], stores: Mapping[Identity, Store]) -> _FileWork:
    """The work on one file: which of its clips some store still lacks, and the streams that they lack."""
    by_span = defaultdict(list)
    identities = []
    for wanted in sorted(clips, key=lambda wanted: wanted.span or WHOLE):
        lacking = [identity for identity in wanted.identities if wanted.key not in stores[identity]]
        if lacking:
            by_span[wanted.span or WHOLE].append(wanted)
            identities += lacking
    return _FileWork(clips[0], by_span, list(dict.fromkeys(identities)))


def _store_next_span(work: _FileWork, extracted: "Extracted", writer: StoreWriter) -> int:
    """Take the file's next span off its work, and write these features for it. Gives the number of its clips."""
    clips = work.clips.pop(next(iter(work.clips)))
    wanted_by_key = {wanted.key: wanted.identities for wanted in clips}  # copies of a file share a key
    for key, identities in wanted_by_key.items():
        features = {identity: extracted.features[identity] for identity in identities if identity in extracted.features}
        writer.add(key, replace(extracted, features=features))
    return len(clips)


def _fail_the_rest(work: _FileWork, failure: Failed, cache: Path) -> list[Failure]:
    """A `Failure` for each clip that is left of a file. A file that can never be read is remembered as such."""
    left = [wanted for clips in work.clips.values() for wanted in clips]
    if failure.lasting and WHOLE in work.clips:
        Refusals(cache).add(left[0].reading.key, failure.reason)
    return [Failure(wanted.video, str(wanted.path), failure.reason) for wanted in left]


def _large_first(files: list[list[Wanted]]) -> list[list[Wanted]]:
    """Put unusually large files first, and leave the others in their order. Each file is given as its clips.

    One decoder reads a whole file, so a very large one that came last would leave the others idle.
    """
    sizes = {}
    for first, *_ in files:
        with suppress(OSError):  # reading it will say why
            sizes[first.path] = first.path.stat().st_size
    large = LARGE_FILE_RATIO * median(sizes.values() or [0])
    return sorted(files, key=lambda clips: -max(large, sizes.get(clips[0].path, 0)))
