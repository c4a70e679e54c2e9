"""Before extraction, list what the store lacks, in groups of videos; after it, name what the store holds."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from data.digests import file_digests
from data.errors import InputError
from data.ids import match_ids
from data.store.refusals import Refusals
from data.store.store import Identity, Store, stored_identities
from pipeline.features.identity import Stream, identify, require_weights
from pipeline.features.stored import Manifest
from pipeline.settings.extract import ExtractSettings


@dataclass(frozen=True)
class Failure:
    video: str
    path: str
    reason: str


@dataclass(frozen=True)
class Wanted:
    """A video, and the streams of it that the store lacks."""

    video: str
    path: Path
    digest: str
    identities: tuple[Identity, ...]


@dataclass(frozen=True)
class Group:
    videos: tuple[Wanted, ...]
    planned_ns: int


@dataclass(frozen=True)
class Plan:
    """Each video is counted once: it is cached, failed or in a group."""

    identities: dict[Stream, Identity]
    videos: list[str]
    digests: dict[str, str]
    """By id. Empty if every stream is imported, since no video is then read."""
    groups: list[Group]
    cached: int
    failed: list[Failure]
    imported_as: dict[Identity, dict[str, str]]
    """For each imported stream, each video's name there."""


def plan(
    videos: Mapping[str, Path | None],
    streams: Sequence[Stream],
    settings: ExtractSettings,
    cache: Path,
    aliases: Mapping[str, Sequence[str]] | None = None,
) -> Plan:
    """A path of None is a video known only by its imported features, which may be under one of its `aliases`."""
    planned_ns = time.time_ns()
    _require_imports(streams, cache, have_files=any(videos.values()) or not videos)
    identities = {stream: identify(stream, settings, cache) for stream in streams}
    stores = [Store(cache, identity) for identity in dict.fromkeys(identities.values())]
    imported = [store for store in stores if store.identity.imported]
    computed = [store for store in stores if not store.identity.imported]
    names = {
        video: [video, *(aliases or {}).get(video, ()), *([path.name] if path else [])]
        for video, path in videos.items()
    }
    imported_as = {store.identity: _imported_names(names, store) for store in imported}
    paths = {video: path for video, path in videos.items() if path and computed}
    by_path = file_digests(paths.values(), cache)
    digests = {video: by_path[path] for video, path in paths.items() if path in by_path}

    refusals, failed, wanted = Refusals(cache), [], []
    for video, path in videos.items():
        digest = digests.get(video, "")
        lacking = tuple(store.identity for store in computed if digest not in store)
        reason = next((_not_imported(store) for store in imported if video not in imported_as[store.identity]), "")
        if lacking and not reason:
            reason = refusals.reason(digest) if digest else _why_unread(path, lacking[0])
        if reason:
            failed.append(Failure(video, str(path or video), reason))
        elif lacking:
            wanted.append(Wanted(video, paths[video].absolute(), digest, lacking))

    for identity in dict.fromkeys(identity for one in wanted for identity in one.identities):
        require_weights(identity, settings, cache)
    groups = [Group(tuple(some), planned_ns) for some in _grouped(wanted, settings.group_size)]
    return Plan(identities, list(videos), digests, groups, len(videos) - len(wanted) - len(failed), failed, imported_as)


def manifest(plan: Plan, stream: Stream, cache: Path) -> Manifest:
    store = Store(cache, plan.identities[stream])
    keys = plan.imported_as.get(store.identity, plan.digests)
    return Manifest(store.identity, store.width, {video: key for video, key in keys.items() if key in store})


def _require_imports(streams: Sequence[Stream], cache: Path, have_files: bool) -> None:
    imports = [Stream(known.name, known.steps) for known in stored_identities(cache) if known.imported]
    for stream in streams:
        if stream not in imports and (steps := [known.steps for known in imports if known.name == stream.name]):
            raise InputError(
                f"{stream.name} was imported at {', '.join(map(str, sorted(steps)))} steps, and this run has "
                f"{stream.steps}. Import it again with --steps {stream.steps}."
            )
        if stream not in imports and not have_files:
            raise InputError(f"{stream.name} is not an imported stream, so it needs the videos. Add --videos DIR.")


def _imported_names(names: Mapping[str, Sequence[str]], store: Store) -> dict[str, str]:
    """Never by number alone: on part of a dataset, ids that count from 0 and from 1 cannot be told apart."""
    matches = match_ids(names, {key: [key] for key in store.places}, by_number=False)
    takers = Counter(key for keys in matches.values() for key in keys)
    found = {video: keys[0] for video, keys in matches.items() if len(keys) == 1 and takers[keys[0]] == 1}
    return found | {video: video for video in names if video in store}


def _not_imported(store: Store) -> str:
    return (
        f"not among the features imported as {store.identity.name}, whose ids are like {next(iter(store.places), '')!r}"
    )


def _why_unread(path: Path | None, needed_for: Identity) -> str:
    if path is None:
        return f"no video file, which {needed_for.name} needs"
    return "cannot be read (check that it exists, is a file, and that you have permission)"


def by_digest(videos: Sequence[Wanted]) -> list[list[Wanted]]:
    copies = defaultdict(list)
    for wanted in videos:
        copies[wanted.digest].append(wanted)
    return list(copies.values())


def _grouped(videos: Sequence[Wanted], size: int) -> list[list[Wanted]]:
    """Copies of one file share a group, where they are extracted once."""
    distinct = by_digest(videos)
    return [[one for copies in distinct[at : at + size] for one in copies] for at in range(0, len(distinct), size)]
