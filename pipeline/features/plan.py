"""Before extraction, list what the store lacks, in groups of videos; after it, name what the store holds."""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from reelcap.data.datasets.dataset import Dataset
from reelcap.data.digests import hashed_files
from reelcap.data.errors import InputError
from reelcap.data.ids import counted_note, match_ids
from reelcap.data.spans import Span, with_span
from reelcap.data.store.damage import Refusals, recorded_damage
from reelcap.data.store.identity import Identity, stored_identities
from reelcap.data.store.store import Store
from reelcap.data.video.kinds import notes_on_kinds
from reelcap.extractors.registry import spec
from reelcap.pipeline.features.identity import (
    Stream,
    ask_network,
    identify,
    identity_without_weights,
    imported_steps,
    is_blurred,
    require_weights,
)
from reelcap.pipeline.features.samplings import decoded_side
from reelcap.pipeline.features.stored import Manifest
from reelcap.pipeline.log import log
from reelcap.pipeline.settings.extract import GROUP_SIZE, ExtractSettings
from reelcap.pipeline.settings.plugins import plugins_of
from reelcap.pipeline.settings.records import Plugin
from reelcap.pipeline.storage.readings import Reading, video_readings
from reelcap.pipeline.weights.locate import lacks_weights
from reelcap.pipeline.weights.revisions import with_revisions_of


@dataclass(frozen=True)
class Failure:
    video: str
    path: str
    reason: str
    span: Span | None = field(default=None, repr=False)
    """If only one clip of the video failed."""

    @property
    def message(self) -> str:
        return f"{self.path}: {self.reason.rstrip('.')}."

    @property
    def caption(self) -> None:
        """So that every result of captioning has one, whether or not its video could be read."""
        return None


@dataclass(frozen=True)
class Wanted:
    """A clip, and the streams of it that the store lacks."""

    video: str
    path: Path
    reading: Reading
    identities: tuple[Identity, ...]
    span: Span | None = None

    @property
    def key(self) -> str:
        return store_key(self.reading.key, self.span)


def store_key(video_key: str, span: Span | None) -> str:
    """A whole file's is that of its `Reading`."""
    return hashlib.sha256(with_span(video_key, span).encode()).hexdigest() if span else video_key


@dataclass(frozen=True)
class Group:
    videos: tuple[Wanted, ...]
    planned_ns: int
    plugins: tuple[Plugin, ...] = ()


@dataclass(frozen=True)
class Plan:
    """Each video is counted once: it is cached, failed or in a group."""

    identities: dict[Stream, Identity]
    videos: list[str]
    keys: dict[str, str]
    """Each clip's in the store. Empty if every stream is imported, since no video is then read."""
    groups: list[Group]
    cached: int
    failed: list[Failure]
    imported_as: dict[Identity, dict[str, str]]
    """For each imported stream, each video's name there."""
    files: dict[str, str] = field(default_factory=dict)
    """The digest of each clip's file, where that is not the clip's key."""
    outdated: list[str] = field(default_factory=list)
    """The clips of the groups whose stored features are from another way of reading them."""
    notes: list[str] = field(default_factory=list)
    """On how the videos are read."""

    @property
    def wanted(self) -> list[Wanted]:
        return [one for group in self.groups for one in group.videos]

    @property
    def lacking(self) -> list[Identity]:
        """Those of which the store lacks some video."""
        return list(dict.fromkeys(identity for one in self.wanted for identity in one.identities))


def plan_dataset(
    dataset: Dataset, streams: Sequence[Stream], settings: ExtractSettings, cache: Path, **options: Any
) -> Plan:
    """`plan` for a dataset's clips."""
    paths = {clip.id: clip.path for clip in dataset.clips.values() if clip.path or dataset.videos is None}
    aliases = {clip.id: clip.aliases for clip in dataset.clips.values()}
    spans = {clip.id: clip.span for clip in dataset.clips.values() if clip.span}
    return plan(paths, streams, settings, cache, aliases, spans=spans, **options)


def plan(
    videos: Mapping[str, Path | None],
    streams: Sequence[Stream],
    settings: ExtractSettings,
    cache: Path,
    aliases: Mapping[str, Sequence[str]] | None = None,
    redo: bool = False,
    preferred: Sequence[Identity] = (),
    spans: Mapping[str, Span] | None = None,
    fetch: bool = True,
) -> Plan:
    """A path of None is a video known only by its imported features, which may be under one of its `aliases`.

    With `redo`, every video is wanted whatever the store holds; `retire_wanted` then makes way for its new features.
    Of stored features that differ only in their preprocessing, the `preferred` are taken.
    Without `fetch`, no weights are downloaded, and the plan serves only to count the work.
    """
    _require_imports(streams, cache, have_files=any(videos.values()) or not videos)
    identities = {stream: (identify if fetch else _at_hand)(stream, settings, cache) for stream in streams}
    for stream, found in identities.items():
        alike = (one for one in preferred if replace(one, preprocessing=found.preprocessing) == found)
        usable = (one for one in alike if is_blurred(one) or (not one.plugin and one in stored_identities(cache)))
        identities[stream] = next(usable, found)
    planned = _plan(videos, identities, settings, cache, aliases or {}, redo, spans or {})
    if not fetch:
        return planned
    for identity in planned.lacking:
        require_weights(identity, settings, cache)
    again = counted_note("Videos that this Reelcap reads in a new way, extracted again", planned.outdated)
    for note in planned.notes + again:
        log.warning(note)
    changed = _changed_networks(planned, settings, cache)
    for stream in changed:
        log.warning(
            f"{stream.name} now prepares its input in another way than for the stored {identities[stream].key}, as "
            "after an upgrade of a library. All videos are extracted again, into a store of their own."
        )
    return (
        _plan(videos, identities | changed, settings, cache, aliases or {}, redo, spans or {}) if changed else planned
    )


def _at_hand(stream: Stream, settings: ExtractSettings, cache: Path) -> Identity:
    """A stream whose weights must first be fetched gets an identity of which no store has anything."""
    if not lacks_weights(stream.name, settings, cache):
        return identify(stream, settings, cache)
    unfetched = Identity(stream.name, stream.steps, "unfetched", "", spec(stream.name).version)
    return identity_without_weights(stream, settings, cache) or unfetched


def _plan(
    videos: Mapping[str, Path | None],
    identities: dict[Stream, Identity],
    settings: ExtractSettings,
    cache: Path,
    aliases: Mapping[str, Sequence[str]],
    redo: bool,
    spans: Mapping[str, Span],
) -> Plan:
    planned_ns = time.time_ns()
    stores = [Store(cache, identity) for identity in dict.fromkeys(identities.values())]
    named = stored_identities(cache)
    for store in stores:
        if store.identity not in named and store.shards:  # its record was damaged
            store.identity.save(store.folder)
    imported = [store for store in stores if store.identity.imported]
    computed = [store for store in stores if not store.identity.imported]
    names = {video: [video, *aliases.get(video, ()), *([path.name] if path else [])] for video, path in videos.items()}
    for video in spans.keys() & names.keys() if imported else ():
        timed = [name for name in names[video] if "@" in name]
        # Without its file, a video's only span may be all of it. With a file, it is known not to be.
        names[video] = timed if videos[video] else list(dict.fromkeys([*timed, *names[video]]))
    imported_as = {store.identity: _imported_names(names, store) for store in imported}
    paths = {video: path for video, path in videos.items() if path and computed}
    by_path, unread = video_readings(hashed_files(dict.fromkeys(paths.values()), cache), cache, settings)
    readings = {video: by_path[path] for video, path in paths.items() if path in by_path}
    keys = {video: store_key(reading.key, spans.get(video)) for video, reading in readings.items()}

    refusals, failed, wanted = Refusals(cache), [], []
    for video, path in videos.items():
        lacking = tuple(store.identity for store in computed if redo or keys.get(video, "") not in store)
        reason = next(
            (_not_imported(store, video in spans) for store in imported if video not in imported_as[store.identity]), ""
        )
        if lacking and not reason:
            if video not in readings:
                reason = _why_unread(path, unread, lacking[0])
            elif not redo and video not in spans:
                reason = refusals.reason(readings[video].key)
        if reason:
            failed.append(Failure(video, str(path or video), reason))
        elif lacking:
            wanted.append(Wanted(video, paths[video].absolute(), readings[video], lacking, spans.get(video)))

    plugins = plugins_of(stream.name for stream in identities)
    groups = [Group(tuple(some), planned_ns, plugins) for some in _grouped(wanted, settings.group_size or GROUP_SIZE)]
    files = {clip: reading.file.digest for clip, reading in readings.items() if reading.file.digest != keys[clip]}
    outdated = [one.video for one in wanted if _is_outdated(one, computed)]
    notes = notes_on_kinds({str(path): reading.kinds for path, reading in by_path.items()})
    cached = len(videos) - len(wanted) - len(failed)
    return Plan(identities, list(videos), keys, groups, cached, failed, imported_as, files, outdated, notes)


def _is_outdated(wanted: Wanted, stores: Sequence[Store]) -> bool:
    earlier = [store_key(key, wanted.span) for key in wanted.reading.earlier_keys]
    return any(key in store and wanted.key not in store for key in earlier for store in stores)


def _changed_networks(planned: Plan, settings: ExtractSettings, cache: Path) -> dict[Stream, Identity]:
    """Of the streams that are about to add to stored features, those whose network no longer gives their identity."""
    growing = planned.lacking
    stored = {replace(known, steps=0) for known in stored_identities(cache)}
    asked = {
        stream: ask_network(stream, with_revisions_of([one], settings, cache), cache, decoded_side(one.preprocessing))
        for stream, one in planned.identities.items()
        if one in growing and replace(one, steps=0) in stored
    }
    return {stream: identity for stream, identity in asked.items() if identity != planned.identities[stream]}


def merged(groups: Sequence[Group], most: int) -> list[Group]:
    """The same videos in no more than that many groups."""
    shares = [groups[first::most] for first in range(min(most, len(groups)))]
    return [replace(share[0], videos=tuple(one for group in share for one in group.videos)) for share in shares]


def retire_wanted(plan: Plan, cache: Path) -> None:
    for identity in plan.identities.values():
        Store(cache, identity).retire({one.key for one in plan.wanted if identity in one.identities})


def manifest(plan: Plan, stream: Stream, cache: Path) -> Manifest:
    store = Store(cache, plan.identities[stream])
    keys = {video: key for video, key in plan.imported_as.get(store.identity, plan.keys).items() if key in store}
    shards = [store.shards[path] for path in {store.places[key][0] for key in keys.values()}]
    widths, precisions = {one.width for one in shards}, tuple(sorted({one.precision for one in shards}))
    if len(widths) > 1:
        raise InputError(f"{store.folder}: these videos' features differ in width. Add --redo extract.")
    editions = {video: store.editions[key] for video, key in keys.items() if key in store.editions}
    damage = {} if store.identity.imported else recorded_damage(cache, keys.values())
    damaged = {video: damage[key] for video, key in keys.items() if key in damage}
    return Manifest(store.identity, max(widths, default=0), keys, editions, damaged, plan.files, precisions, plan.notes)


def _require_imports(streams: Sequence[Stream], cache: Path, have_files: bool) -> None:
    for stream in streams:
        steps = imported_steps(stream.name, cache)
        if steps and stream.steps not in steps:
            raise InputError(
                f"{stream.name} was imported at {', '.join(map(str, steps))} steps, and this run has "
                f"{stream.steps}. Import it again with --steps {stream.steps}."
            )
        if not steps and not have_files:
            raise InputError(f"{stream.name} is not an imported stream, so it needs the videos. Add --videos DIR.")


def _imported_names(names: Mapping[str, Sequence[str]], store: Store) -> dict[str, str]:
    """Never by number alone: on part of a dataset, ids that count from 0 and from 1 cannot be told apart."""
    matches = match_ids(names, {key: [key] for key in store.places}, by_number=False)
    takers = Counter(key for keys in matches.values() for key in keys)
    found = {video: keys[0] for video, keys in matches.items() if len(keys) == 1 and takers[keys[0]] == 1}
    return found | {video: video for video in names if video in store and names[video][:1] == [video]}


def _not_imported(store: Store, timed: bool) -> str:
    like = next(iter(store.places), "")
    advice = (
        ". To cut whole videos' features into spans, import them with --captions" if timed and "@" not in like else ""
    )
    return f"not among the features imported as {store.identity.name}, whose ids are like {like!r}{advice}"


def _why_unread(path: Path | None, reasons: Mapping[Path, str], needed_for: Identity) -> str:
    if path is None:
        return f"no video file, which {needed_for.name} needs"
    return reasons.get(path, "cannot be read (check that it exists, is a file, and that you have permission)")


def by_digest(videos: Sequence[Wanted]) -> list[list[Wanted]]:
    copies = defaultdict(list)
    for wanted in videos:
        copies[wanted.reading.file.digest].append(wanted)
    return list(copies.values())


def _grouped(videos: Sequence[Wanted], size: int) -> list[list[Wanted]]:
    """Copies and spans of one file share a group, where it is decoded once."""
    distinct = by_digest(videos)
    return [[one for copies in distinct[at : at + size] for one in copies] for at in range(0, len(distinct), size)]
