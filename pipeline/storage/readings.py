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
from reelcap.data.video.kinds import KINDS, SOUND_KINDS
from reelcap.data.video.messages import DecodeRequest, Done, Failed
from reelcap.pipeline.devices.resources import usable_cores
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.storage.sealed import digest_of

VERSION = 1
KINDS_FOLDER = f"kinds/v{VERSION}"
DURATIONS_FOLDER = f"durations/v{VERSION}"
_MOST_DECODERS = 8
_VIDEOS_A_DECODER = 50
"""Starting a decoder takes as long as asking for the kinds of so many videos."""

KindsByVersion = dict[str, list[str]]
"""A video's kinds, under each version of the list of `KINDS` that it has been looked at with."""


@dataclass(frozen=True)
class Reading:
    """A video's content as today's decoder reads it."""

    file: Hashed
    key: str
    """The key of all that is kept of the video. It is the file's digest, unless the video is of one of the `KINDS`."""
    earlier_keys: tuple[str, ...] = ()
    """The keys that it may have had in other releases."""
    kinds: tuple[str, ...] = ()

    @property
    def key_of_pictures(self) -> str:
        """The key of what is made from its pictures alone, which a new way of reading its sound leaves as it was."""
        return _key(self.file.digest, [kind for kind in self.kinds if kind not in SOUND_KINDS])


def kinds_version() -> str:
    """A name for today's list of kinds."""
    return digest_of(sorted([*KINDS, *SOUND_KINDS]))[:8]


def video_readings(
    files: Mapping[Path, Hashed], cache: Path, settings: ExtractSettings
) -> tuple[dict[Path, Reading], dict[Path, str]]:
    """The reading of each file, and for each that has none this time, the reason.

    A file that is no video at all has an ordinary reading.
    """
    version = kinds_version()
    # A record holds the videos whose digests begin with the same two characters.
    prefixes = {file.digest[:2] for file in files.values()}
    records = {prefix: _kinds_record(cache, prefix) for prefix in prefixes}
    kinds = {path: records[file.digest[:2]].setdefault(file.digest, {}) for path, file in files.items()}
    new = {path: file for path, file in files.items() if version not in kinds[path]}
    failed = {}
    try:
        for path, answer in _ask(new, DecodeRequest(Path(), kinds_only=True), settings):
            if isinstance(answer, Done):
                kinds[path][version] = list(answer.kinds)
            elif answer.lasting:
                kinds[path][version] = []
            else:
                failed[path] = answer.reason
    finally:
        for prefix in {file.digest[:2] for file in new.values()}:
            write_if_possible(cache / KINDS_FOLDER / f"{prefix}.json", {"videos": records[prefix]})
    readings = {path: reading_of(file, kinds[path], version) for path, file in files.items() if version in kinds[path]}
    return readings, {path: reason for path, reason in failed.items() if path not in readings}


def picture_spans(readings: Mapping[Path, Reading], cache: Path, settings: ExtractSettings) -> dict[Path, Span]:
    """When each video's pictures begin and end. A file that cannot be read is left out, for extraction to say why."""
    spans: dict[str, Span] = {}
    for key in {reading.key for reading in readings.values()}:
        with suppress(OSError, *RECORD_ERRORS):
            record = read_record(cache / DURATIONS_FOLDER / key, VERSION)
            spans[key] = record.get("start", 0.0), record["seconds"]
    new = {path: reading.file for path, reading in readings.items() if reading.key not in spans}
    for path, answer in _ask(new, DecodeRequest(Path(), cutting=()), settings):
        if isinstance(answer, Done):
            key = readings[path].key
            spans[key] = answer.pictures
            start, end = answer.pictures
            write_if_possible(cache / DURATIONS_FOLDER / key, {"start": start, "seconds": end})
    return {path: spans[reading.key] for path, reading in readings.items() if reading.key in spans}


def _kinds_record(cache: Path, prefix: str) -> dict[str, KindsByVersion]:
    """The remembered kinds of the videos whose digests begin with `prefix`, by digest.

    A record that is lost, damaged, or overwritten by another run only costs another look.
    """
    with suppress(OSError, *RECORD_ERRORS):
        return read_record(cache / KINDS_FOLDER / f"{prefix}.json", VERSION)["videos"]
    return {}


def reading_of(file: Hashed, kinds: KindsByVersion, version: str) -> Reading:
    """A file's reading under today's `version` of the list of kinds."""
    keys = {seen: _key(file.digest, kinds[seen]) for seen in kinds}
    earlier_keys = {file.digest, *keys.values()} - {keys[version]}
    return Reading(file, keys[version], tuple(sorted(earlier_keys)), tuple(kinds[version]))


def _key(digest: str, kinds: list[str]) -> str:
    """The key of a video that has this digest and is of these kinds."""
    return hashlib.sha256("\n".join([digest, *sorted(kinds)]).encode()).hexdigest() if kinds else digest


def _ask(
    files: Mapping[Path, Hashed], question: DecodeRequest, settings: ExtractSettings
) -> Iterator[tuple[Path, Done | Failed]]:
    """Put the same question to the decoders about each file, and give each answer as it comes."""
    if not files:
        return
    paths = list(files)
    requests = [replace(question, path=path.absolute(), hashed=files[path]) for path in paths]
    workers = settings.workers or min(_MOST_DECODERS, usable_cores())
    if question.kinds_only:
        workers = min(workers, 1 + len(paths) // _VIDEOS_A_DECODER)
    with closing(decode_all(requests, workers, settings.stall_seconds)) as messages:
        for position, message in filter(None, messages):
            if isinstance(message, Done | Failed):
                yield paths[position], message
