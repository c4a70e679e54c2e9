"""Before extraction, list what the store lacks, in groups of videos; after it, name what the store holds."""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from reelcap.data.addresses import Address, RemoteFile
from reelcap.data.datasets.dataset import Dataset
from reelcap.data.digests import hashed_files
from reelcap.data.errors import InputError
from reelcap.data.ids import counted_note, match_ids
from reelcap.data.mirrors import with_addresses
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
    require_weights,
)
from reelcap.pipeline.features.preprocessing import decoded_side, is_blurred
from reelcap.pipeline.features.stored import Manifest
from reelcap.pipeline.log import log
from reelcap.pipeline.settings.extract import GROUP_SIZE, ExtractSettings
from reelcap.pipeline.settings.plugins import plugins_of
from reelcap.pipeline.settings.records import Plugin
from reelcap.pipeline.storage.readings import Reading, video_readings
from reelcap.pipeline.storage.remote.feature_mirror import FeatureMirror
from reelcap.pipeline.storage.remote.known_videos import KnownVideos
from reelcap.pipeline.weights.locate import lacks_weights
from reelcap.pipeline.weights.revisions import with_revisions_of


@dataclass(frozen=True)
class Failure:
    """A video that could not be read, or a clip that got no caption, and why."""

    video: str
    path: str
    reason: str
    span: Span | None = field(default=None, repr=False)
    """The clip's times, if only one clip of the video failed."""

    @property
    def message(self) -> str:
        return f"{self.path}: {self.reason.rstrip('.')}."

    @property
    def caption(self) -> None:
        """Always None. It lets a caller read `caption` from every result of captioning, failed or not."""
        return None


@dataclass(frozen=True)
class Wanted:
    """A clip, and the streams of it that the store lacks."""

    video: str
    path: Path
    reading: Reading
    identities: tuple[Identity, ...]
    span: Span | None = None
    source: RemoteFile | None = None
    """The file to download, if `path` only stands for it. Until then, its `reading` may be a placeholder."""

    @property
    def key(self) -> str:
        return store_key(self.reading.key, self.span)


def store_key(video_key: str, span: Span | None) -> str:
    """The key of a clip's features in the store. For a whole file it is the video's own key."""
    return hashlib.sha256(with_span(video_key, span).encode()).hexdigest() if span else video_key


@dataclass(frozen=True)
class Group:
    """The clips that one task extracts."""

    videos: tuple[Wanted, ...]
    planned_ns: int
    """When the plan read the store, so that the task needs to look only at later shards."""
    plugins: tuple[Plugin, ...] = ()
    redo: bool = False
    mirror: Address | None = None
    """The remote cache's features, which may have a remote video once its key is known."""


@dataclass(frozen=True)
class Plan:
    """What extraction has to do. Each video is counted once: it is cached, failed or in a group."""

    identities: dict[Stream, Identity]
    videos: list[str]
    keys: dict[str, str]
    """Each clip's key in the store. Empty if every stream is imported, since no video is then read."""
    groups: list[Group]
    cached: int
    failed: list[Failure]
    imported_as: dict[Identity, dict[str, str]]
    """For each imported stream, each video's name there."""
    files: dict[str, str] = field(default_factory=dict)
    """The digest of each clip's file, where that is not the clip's key."""
    outdated: list[str] = field(default_factory=list)
    """The clips of the groups whose stored features are from another way of reading them."""
    kinds: dict[Path, tuple[str, ...]] = field(default_factory=dict)
    """The kinds of the videos that are of any."""

    @property
    def notes(self) -> list[str]:
        """Remarks for the user on how the videos are read."""
        return notes_on_kinds({with_addresses(str(path)): kinds for path, kinds in self.kinds.items()})

    @property
    def wanted(self) -> list[Wanted]:
        """The clips of all the groups."""
        return [clip for group in self.groups for clip in group.videos]

    @property
    def lacking(self) -> list[Identity]:
        """The identities for which the store lacks some video."""
        return list(dict.fromkeys(identity for clip in self.wanted for identity in clip.identities))


def plan_dataset(
    dataset: Dataset, streams: Sequence[Stream], settings: ExtractSettings, cache: Path, **options: Any
) -> Plan:
    """Plan the extraction of a dataset's clips. `options` are those of `plan`."""
    paths = {clip.id: clip.path for clip in dataset.clips.values() if clip.path or dataset.videos is None}
    aliases = {clip.id: clip.aliases for clip in dataset.clips.values()}
    spans = {clip.id: clip.span for clip in dataset.clips.values() if clip.span}
    return plan(paths, streams, settings, cache, aliases, spans=spans, remote=dataset.remote, **options)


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
    remote: Mapping[Path, RemoteFile] | None = None,
    mirror: FeatureMirror | None = None,
) -> Plan:
    """List the features of these videos that the store lacks, in groups, and fetch the weights that they need.

    A path of None is a video known only by its imported features, which may be under one of its `aliases`.
    With `redo`, every video is wanted whatever the store holds; `retire_wanted` then makes way for its new features.
    Of stored features that differ only in their preprocessing, the `preferred` are taken.
    Without `fetch`, no weights are downloaded, and the plan serves only to count the work.
    The paths in `remote` stand for files at an address. What the store lacks and a `mirror` has is downloaded now.
    """
    _require_imports(streams, cache, have_files=any(videos.values()) or not videos)
    find_identity = identify if fetch else _identify_without_fetching
    identities = {stream: find_identity(stream, settings, cache) for stream in streams}
    identities = {stream: _prefer(identity, preferred, cache) for stream, identity in identities.items()}
    compare = partial(
        _compare_with_store, videos, settings, cache, aliases or {}, redo, spans or {}, remote or {}, mirror
    )
    planned = compare(identities)
    if not fetch:
        return planned
    for identity in planned.lacking:
        require_weights(identity, settings, cache)
    again = counted_note("Videos that this Reelcap reads in a new way, extracted again", planned.outdated)
    for note in planned.notes + again:
        log.warning(note)
    changed = _changed_networks(planned, settings, cache)
    if not changed:
        return planned
    for stream in changed:
        log.warning(
            f"{stream.name} now prepares its input in another way than for the stored {identities[stream].key}, as "
            "after an upgrade of a library. All videos are extracted again, into a store of their own."
        )
    return compare(identities | changed)


def _identify_without_fetching(stream: Stream, settings: ExtractSettings, cache: Path) -> Identity:
    """A stream's identity or, if that would take a download, a stand-in of which no store has anything."""
    if not lacks_weights(stream.name, settings, cache):
        return identify(stream, settings, cache)
    unfetched = Identity(stream.name, stream.steps, "unfetched", "", spec(stream.name).version)
    return identity_without_weights(stream, settings, cache) or unfetched


def _prefer(identity: Identity, preferred: Sequence[Identity], cache: Path) -> Identity:
    """The first of `preferred` that differs from `identity` only in its preprocessing and can serve; else `identity`.

    One can serve if it is in the store, or if it only needs smaller frames, which can still be made.
    """
    for candidate in preferred:
        if replace(candidate, preprocessing=identity.preprocessing) != identity:
            continue
        if is_blurred(candidate) or (not candidate.plugin and candidate in stored_identities(cache)):
            return candidate
    return identity


def _compare_with_store(
    videos: Mapping[str, Path | None],
    settings: ExtractSettings,
    cache: Path,
    aliases: Mapping[str, Sequence[str]],
    redo: bool,
    spans: Mapping[str, Span],
    remote: Mapping[Path, RemoteFile],
    mirror: FeatureMirror | None,
    identities: dict[Stream, Identity],
) -> Plan:
    """Sort the videos into those that the stores have, those that they lack, and those that cannot be had."""
    planned_ns = time.time_ns()
    stores = _open_stores(identities.values(), cache)
    imported = [store for store in stores if store.identity.imported]
    computed = [store for store in stores if not store.identity.imported]
    paths = {video: path for video, path in videos.items() if path} if computed else {}
    by_path, unread = _readings(dict.fromkeys(paths.values()), remote, settings, cache)
    readings = {video: by_path[path] for video, path in paths.items() if path in by_path}
    keys = {video: store_key(reading.key, spans.get(video)) for video, reading in readings.items()}
    if mirror:
        for store in stores:
            mirror.pull(store, None if store.identity.imported else set(keys.values()))
    names = _possible_names(videos, aliases, spans) if imported else {}
    imported_as = {store.identity: _imported_names(names, store) for store in imported}
    refusals = Refusals(cache)

    def why_unusable(video: str, lacking: Sequence[Identity]) -> str:
        for store in imported:
            if video not in imported_as[store.identity]:
                return _why_not_imported(store, has_span=video in spans)
        if lacking and video not in readings:
            return _why_unread(videos[video], unread, lacking[0])
        if lacking and not redo and video not in spans:
            return refusals.reason(readings[video].key)
        return ""

    failed = []
    wanted = []
    for video, path in videos.items():
        lacking = tuple(store.identity for store in computed if redo or keys.get(video, "") not in store)
        if reason := why_unusable(video, lacking):
            failed.append(Failure(video, with_addresses(str(path or video)), reason))
        elif lacking:
            source = remote.get(paths[video])
            wanted.append(Wanted(video, paths[video].absolute(), readings[video], lacking, spans.get(video), source))

    plugins = plugins_of(stream.name for stream in identities)
    groups = _grouped(wanted, settings.group_size or GROUP_SIZE)
    return Plan(
        identities=identities,
        videos=list(videos),
        keys=keys,
        groups=[Group(clips, planned_ns, plugins, redo, mirror.address if mirror else None) for clips in groups],
        cached=len(videos) - len(wanted) - len(failed),
        failed=failed,
        imported_as=imported_as,
        files={clip: reading.file.digest for clip, reading in readings.items() if reading.file.digest != keys[clip]},
        outdated=[clip.video for clip in wanted if _is_outdated(clip, computed)],
        kinds={path: reading.kinds for path, reading in by_path.items() if reading.kinds},
    )


def _readings(
    paths: Iterable[Path], remote: Mapping[Path, RemoteFile], settings: ExtractSettings, cache: Path
) -> tuple[dict[Path, Reading], dict[Path, str]]:
    """The reading of each file, and the reason for each that has none. No remote file is downloaded for it."""
    if not remote:
        return video_readings(hashed_files(paths, cache), cache, settings)
    known = KnownVideos(cache)
    return {path: known.reading(remote[path]) for path in paths}, {}


def _after_downloads(plan: Plan, cache: Path) -> Plan:
    """The plan with the keys that its remote clips were found to have when they were extracted."""
    sources = [(clip, clip.source) for clip in plan.wanted if clip.source]
    if not sources:
        return plan
    known = KnownVideos(cache)
    clips = [replace(clip, reading=known.reading(source)) for clip, source in sources]
    return replace(
        plan,
        keys=plan.keys | {clip.video: clip.key for clip in clips},
        files=plan.files | {clip.video: clip.reading.file.digest for clip in clips},
        kinds=plan.kinds | {clip.path: clip.reading.kinds for clip in clips if clip.reading.kinds},
    )


def _open_stores(identities: Iterable[Identity], cache: Path) -> list[Store]:
    """The store of each distinct identity. One whose record of its identity was damaged gets it written again."""
    stores = [Store(cache, identity) for identity in dict.fromkeys(identities)]
    recorded = stored_identities(cache)
    for store in stores:
        if store.identity not in recorded and store.shards:
            store.identity.save(store.folder)
    return stores


def _possible_names(
    videos: Mapping[str, Path | None], aliases: Mapping[str, Sequence[str]], spans: Mapping[str, Span]
) -> dict[str, list[str]]:
    """For each clip, the ids that it may have among imported features, likeliest first."""
    possible = {}
    for video, path in videos.items():
        names = [video, *aliases.get(video, ())]
        if path:
            names.append(path.name)
        if video in spans:
            with_times = [name for name in names if "@" in name]
            # Without its file, a video's only span may be all of it. With a file, it is known not to be.
            names = with_times if path else list(dict.fromkeys([*with_times, *names]))
        possible[video] = names
    return possible


def _is_outdated(wanted: Wanted, stores: Sequence[Store]) -> bool:
    """Whether a store has this clip only from an earlier way of reading its video."""
    earlier = [store_key(key, wanted.span) for key in wanted.reading.earlier_keys]
    return any(key in store and wanted.key not in store for key in earlier for store in stores)


def _changed_networks(planned: Plan, settings: ExtractSettings, cache: Path) -> dict[Stream, Identity]:
    """The new identity of each stream that is about to add to stored features, but whose network has changed."""
    growing = planned.lacking
    stored = {replace(identity, steps=0) for identity in stored_identities(cache)}
    changed = {}
    for stream, identity in planned.identities.items():
        if identity in growing and replace(identity, steps=0) in stored:
            same_revision = with_revisions_of([identity], settings, cache)
            present = ask_network(stream, same_revision, cache, decoded_side(identity))
            if present != identity:
                changed[stream] = present
    return changed


def merged(groups: Sequence[Group], most: int) -> list[Group]:
    """Join groups, so that there are at most `most` of them."""
    shares = [groups[first::most] for first in range(min(most, len(groups)))]
    return [replace(share[0], videos=tuple(clip for group in share for clip in group.videos)) for share in shares]


def retire_wanted(plan: Plan, cache: Path) -> None:
    """Stop serving the stored features of the clips that are about to be extracted again."""
    for identity in plan.identities.values():
        Store(cache, identity).retire({clip.key for clip in plan.wanted if identity in clip.identities})


def manifest(plan: Plan, stream: Stream, cache: Path) -> Manifest:
    """List what the store now holds of one stream, for the plan's videos."""
    plan = _after_downloads(plan, cache)
    store = Store(cache, plan.identities[stream])
    all_keys = plan.imported_as.get(store.identity, plan.keys)
    keys = {video: key for video, key in all_keys.items() if key in store}
    shard_paths = {store.places[key][0] for key in keys.values()}
    shards = [store.shards[path] for path in shard_paths]
    widths = {shard.width for shard in shards}
    if len(widths) > 1:
        raise InputError(f"{store.folder}: these videos' features differ in width. Add --redo extract.")
    damage = {} if store.identity.imported else recorded_damage(cache, keys.values())
    return Manifest(
        identity=store.identity,
        width=max(widths, default=0),
        videos=keys,
        editions={video: store.editions[key] for video, key in keys.items() if key in store.editions},
        damaged_frames={video: damage[key] for video, key in keys.items() if key in damage},
        files=plan.files,
        precisions=tuple(sorted({shard.precision for shard in shards})),
        notes=plan.notes,
    )


def _require_imports(streams: Sequence[Stream], cache: Path, have_files: bool) -> None:
    """Refuse a stream that was imported at other steps only, or that was not imported when there are no videos."""
    for stream in streams:
        steps = imported_steps(stream.name, cache)
        if steps and stream.steps not in steps:
            raise InputError(
                f"{stream.name} was imported at {', '.join(map(str, steps))} steps, and this run has "
                f"{stream.steps}. Import it again with --steps {stream.steps}."
            )
        if not steps and not have_files:
            raise InputError(f"No videos were given, and {stream.name} is computed from them. Add --videos DIR.")


def _imported_names(names: Mapping[str, Sequence[str]], store: Store) -> dict[str, str]:
    """Each clip's id among the imported features, if just one fits its `names` and fits no other clip.

    Ids are never matched by number alone: on part of a dataset, those that count from 0 and from 1 look alike.
    """
    matches = match_ids(names, {key: [key] for key in store.places}, by_number=False)
    claims = Counter(key for keys in matches.values() for key in keys)
    unambiguous = {video: keys[0] for video, keys in matches.items() if len(keys) == 1 and claims[keys[0]] == 1}
    exact = {video: video for video in names if video in store and names[video][:1] == [video]}
    return unambiguous | exact


def _why_not_imported(store: Store, has_span: bool) -> str:
    """The reason to give for a clip that an imported stream lacks."""
    example = next(iter(store.places), "")
    reason = f"not among the features imported as {store.identity.name}, whose ids are like {example!r}"
    if has_span and "@" not in example:
        reason += ". To cut whole videos' features into spans, import them with --captions"
    return reason


def _why_unread(path: Path | None, reasons: Mapping[Path, str], needed_for: Identity) -> str:
    """The reason to give for a clip whose file is missing or could not be read."""
    if path is None:
        return f"no video file, which {needed_for.name} needs"
    return reasons.get(path, "cannot be read (check that it exists, is a file, and that you have permission)")


def by_digest(videos: Sequence[Wanted]) -> list[list[Wanted]]:
    """The clips, in one list for each distinct file. Copies of a file count as one."""
    files = defaultdict(list)
    for wanted in videos:
        files[wanted.reading.file.digest].append(wanted)
    return list(files.values())


def _grouped(videos: Sequence[Wanted], size: int) -> list[tuple[Wanted, ...]]:
    """The clips in groups of `size` files. Copies and spans of one file share a group, where it is decoded once."""
    files = by_digest(videos)
    return [tuple(chain.from_iterable(files[first : first + size])) for first in range(0, len(files), size)]
