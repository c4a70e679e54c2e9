"""Each video's key in the cache, and its length. The decoding processes are asked once, and the answers remembered."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from reelcap.data.checksums import RECORD_ERRORS, read_record, write_if_possible
from reelcap.data.digests import Hashed
from reelcap.data.spans import Span
from reelcap.data.video.decoders import decode_all
from reelcap.data.video.kinds import KINDS
from reelcap.data.video.messages import DecodeRequest, Done, Failed
from reelcap.pipeline.devices.resources import usable_cores
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.storage.sealed import digest_of

VERSION = 1
KINDS_FOLDER = f"kinds/v{VERSION}"
DURATIONS_FOLDER = f"durations/v{VERSION}"
_MOST_DECODERS, _VIDEOS_A_DECODER = 8, 50  # starting one takes as long as asking about that many


@dataclass(frozen=True)
class Reading:
    """A video's content as today's decoder reads it."""

    file: Hashed
    key: str
    """For all that is kept of the video. It is the file's digest, unless the video is of one of the `KINDS`."""
    earlier_keys: tuple[str, ...] = ()
    """Those that it may have had in other releases."""
    kinds: tuple[str, ...] = ()


def video_readings(
    files: Mapping[Path, Hashed], cache: Path, settings: ExtractSettings
) -> tuple[dict[Path, Reading], dict[Path, str]]:
    """Also why each of the other files has no reading this time. One that is no video at all has an ordinary one."""
    version, failed = digest_of(sorted(KINDS))[:8], {}
    # A record holds the videos whose digests begin alike: for each, its kinds under every version of the list.
    records = {start: _kinds_record(cache, start) for start in {file.digest[:2] for file in files.values()}}
    known = {file.digest: records[file.digest[:2]].setdefault(file.digest, {}) for file in files.values()}
    new = {path: file for path, file in files.items() if version not in known[file.digest]}
    try:
        for path, answer in _ask(new, DecodeRequest(Path(), kinds_only=True), settings):
            if isinstance(answer, Done) or answer.lasting:
                known[files[path].digest][version] = list(answer.kinds) if isinstance(answer, Done) else []
            else:
                failed[path] = answer.reason
    finally:
        for start in {file.digest[:2] for file in new.values()}:
            write_if_possible(cache / KINDS_FOLDER / f"{start}.json", {"videos": records[start]})
    readings = {
        path: _reading(file, its, version) for path, file in files.items() if version in (its := known[file.digest])
    }
    return readings, {path: reason for path, reason in failed.items() if path not in readings}


def picture_spans(readings: Mapping[Path, Reading], cache: Path, settings: ExtractSettings) -> dict[Path, Span]:
    """When each one's pictures begin and end. A file that cannot be read is left out, for extraction to say why."""
    known: dict[str, Span] = {}
    for key in {reading.key for reading in readings.values()}:
        with suppress(OSError, *RECORD_ERRORS):
            record = read_record(cache / DURATIONS_FOLDER / key, VERSION)
            known[key] = record.get("start", 0.0), record["seconds"]
    new = {path: reading.file for path, reading in readings.items() if reading.key not in known}
    for path, answer in _ask(new, DecodeRequest(Path(), cutting=()), settings):
        if isinstance(answer, Done):
            start, end = known[key := readings[path].key] = answer.pictures
            write_if_possible(cache / DURATIONS_FOLDER / key, {"start": start, "seconds": end})
    return {path: known[reading.key] for path, reading in readings.items() if reading.key in known}


def _kinds_record(cache: Path, start: str) -> dict[str, dict[str, list[str]]]:
    """One that is lost, damaged, or overwritten by another run only costs another look."""
    with suppress(OSError, *RECORD_ERRORS):
        return read_record(cache / KINDS_FOLDER / f"{start}.json", VERSION)["videos"]
    return {}


def _reading(file: Hashed, kinds: Mapping[str, list[str]], version: str) -> Reading:
    def key(its: list[str]) -> str:
        return hashlib.sha256("\n".join([file.digest, *sorted(its)]).encode()).hexdigest() if its else file.digest

    earlier = {file.digest, *map(key, kinds.values())} - {now := key(kinds[version])}
    return Reading(file, now, tuple(sorted(earlier)), tuple(kinds[version]))


def _ask(
    files: Mapping[Path, Hashed], question: DecodeRequest, settings: ExtractSettings
) -> Iterator[tuple[Path, Done | Failed]]:
    if not (paths := list(files)):
        return
    requests = [replace(question, path=path.absolute(), hashed=files[path]) for path in paths]
    workers = settings.workers or min(_MOST_DECODERS, usable_cores())
    workers = min(workers, 1 + len(paths) // _VIDEOS_A_DECODER) if question.kinds_only else workers
    with closing(decode_all(requests, workers, settings.stall_seconds)) as messages:
        for position, message in filter(None, messages):
            if isinstance(message, Done | Failed):
                yield paths[position], message
