"""Extracting one planned group of videos into the store."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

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

LARGE_FILE_RATIO = 4


@dataclass(frozen=True)
class GroupResult:
    extracted: int
    failed: list[Failure]
    devices: tuple[str, ...] = field(default=(), compare=False)


def extract_group(
    group: Group, settings: ExtractSettings, cache: Path, on_video: Callable[[], None] | None = None
) -> GroupResult:
    """Safe to retry: what an earlier attempt or another run has stored since the plan is not computed again."""
    from reelcap.pipeline.features.compute import Extracted, VideoToExtract, extract_videos
    from reelcap.pipeline.features.networks import load_network

    keep_freed_memory()
    install(group.plugins)
    identities = {identity for wanted in group.videos for identity in wanted.identities}
    stores = {identity: Store(cache, identity, since_ns=group.planned_ns) for identity in identities}
    failed = []

    def report(copies: list[Wanted], reason: str = "") -> None:
        for wanted in copies:
            if reason:
                failed.append(Failure(wanted.video, str(wanted.path), reason))
            if on_video:
                on_video()

    work: list[dict[Span, list[Wanted]]] = []  # for each video, its clips in the order in which they will come
    videos: list[VideoToExtract] = []
    for of_file in _large_first(by_digest(group.videos)):
        clips, lacking = defaultdict[Span, list[Wanted]](list), dict[Identity, None]()
        for wanted in sorted(of_file, key=lambda one: one.span or WHOLE):
            if its := [identity for identity in wanted.identities if wanted.key not in stores[identity]]:
                clips[wanted.span or WHOLE].append(wanted)
                lacking |= dict.fromkeys(its)
            else:
                report([wanted])
        if clips:
            work.append(clips)
            videos.append(VideoToExtract(of_file[0].path, list(lacking), tuple(clips), of_file[0].reading.file))

    needed = dict.fromkeys(identity for video in videos for identity in video.identities)
    networks = {identity: load_network(identity, settings, cache) for identity in needed}
    require_installed(group.plugins)
    with closing(StoreWriter(cache)) as writer, closing(extract_videos(videos, networks, settings)) as outcomes:
        for item in outcomes:
            if item and (left := work[item[0]]) and isinstance(outcome := item[1], Extracted | Failed):
                spans = list(left) if isinstance(outcome, Failed) else [next(iter(left))]
                copies = [wanted for span in spans for wanted in left.pop(span)]
                if isinstance(outcome, Failed):
                    if outcome.lasting and WHOLE in spans:
                        Refusals(cache).add(copies[0].reading.key, outcome.reason)
                    report(copies, outcome.reason)
                else:
                    for key, asked in {wanted.key: wanted.identities for wanted in copies}.items():
                        new = {one: outcome.features[one] for one in asked if one in outcome.features}
                        writer.add(key, replace(outcome, features=new))
                    report(copies)
            writer.flush_if_due()
    devices = tuple({device_name(network.device) for network in networks.values()})
    return GroupResult(len(group.videos) - len(failed), sorted(failed, key=lambda failure: failure.video), devices)


def _large_first(files: list[list[Wanted]]) -> list[list[Wanted]]:
    """One decoder reads a whole file, so a very large one that came last would leave the others idle."""
    sizes = {}
    for first, *_ in files:
        with suppress(OSError):  # reading it will say why
            sizes[first.path] = first.path.stat().st_size
    usual = LARGE_FILE_RATIO * median(sizes.values() or [0])
    return sorted(files, key=lambda copies: -max(usual, sizes.get(copies[0].path, 0)))
