"""Each finished video's captions in the cache, by the request and the video's key, so that none is done twice."""

import base64
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from reelcap.data.atomic import write_text
from reelcap.data.checksums import RECORD_ERRORS, read_record
from reelcap.data.digests import hashed_files
from reelcap.data.errors import InputError
from reelcap.data.spans import Span
from reelcap.pipeline.captioning.backends.backend import Candidate
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.log import log
from reelcap.pipeline.storage.folders import LIBRARY
from reelcap.pipeline.storage.readings import Reading, video_readings
from reelcap.pipeline.storage.sealed import digest_of

FORMAT = 1
_BEGUN = ".begun.json"


def remember(
    request: CaptionRequest, video: Path, reading: Reading, parts: Sequence[Captioned], is_whole: bool
) -> None:
    """Keep a video's captions. Those of one that is not whole are kept apart, so the next run asks for the rest."""
    rows = [
        {
            "span": [part.start_seconds, part.end_seconds],
            "candidates": list(map(asdict, part.candidates)),
            "filmstrip": base64.b64encode(part.filmstrip).decode(),
            "damaged_frames": part.damaged_frames,
        }
        for part in parts
    ]
    record = json.dumps({"version": FORMAT, "parts": rows, "digest": digest_of(rows)})
    whole = _record_path(request, video, request.key_of(reading))
    begun = whole.with_suffix(_BEGUN)
    path, outdated = (whole, begun) if is_whole else (begun, whole)
    try:
        if parts:
            write_text(path, record)
        else:
            path.unlink(missing_ok=True)
        if is_whole or request.redo:
            outdated.unlink(missing_ok=True)
    except OSError as error:
        log.warning(f"{video}: its captions cannot be kept in {request.model.cache} for next time ({error.strerror}).")


def recall(request: CaptionRequest, readings: Mapping[Path, Reading]) -> dict[Path, VideoCaptions]:
    """The remembered captions of those videos that were finished for this request."""
    return {
        video: VideoCaptions(video, parts, digest=reading.file.digest, key=reading.key, kinds=reading.kinds)
        for video, reading in readings.items()
        if not request.redo and (parts := _parts(video, _record_path(request, video, request.key_of(reading))))
    }


def recall_begun(request: CaptionRequest, readings: Mapping[Path, Reading]) -> dict[Path, dict[Span, Captioned]]:
    """The finished clips of videos that are not finished."""
    if request.redo:
        return {}
    begun = {}
    for video, reading in readings.items():
        path = _record_path(request, video, request.key_of(reading)).with_suffix(_BEGUN)
        if parts := _parts(video, path):
            begun[video] = {part.span: part for part in parts}
    return begun


def recall_without_hashing(request: CaptionRequest, videos: Sequence[Path]) -> list[VideoCaptions]:
    """The videos that are known to be finished, speech included, without hashing or decoding any."""
    cache = request.model.cache
    readings, _ = video_readings(hashed_files(videos, cache, read=False), cache, request.model.settings.extract)
    recalled = recall(request, readings)
    if not request.transcriber:
        return list(recalled.values())
    heard = {video: request.transcriber.recall(readings[video]) for video in recalled}
    return [recalled[video].with_speech(cues) for video, cues in heard.items() if cues is not None]


def is_outdated(request: CaptionRequest, video: Path, reading: Reading) -> bool:
    """Whether the only captions that are remembered of a video are from another way of reading it."""
    keys = request.key_of(reading), *reading.earlier_keys
    now, *earlier = (_record_path(request, video, key).exists() for key in keys)
    return any(earlier) and not now


def _parts(video: Path, path: Path) -> list[Captioned]:
    """The clips in a record. One that is missing, damaged or of another version has none."""
    with suppress(OSError, InputError, *RECORD_ERRORS):
        record = read_record(path, FORMAT)
        if record["version"] == FORMAT and record["digest"] == digest_of(record["parts"]):
            return [_part(video, row) for row in record["parts"]]
    return []


def _part(video: Path, row: dict) -> Captioned:
    """A clip from its entry in a record."""
    start, end = row["span"]
    filmstrip = base64.b64decode(row["filmstrip"])
    candidates = [Candidate(**fields | {"ids": tuple(fields["ids"])}) for fields in row["candidates"]]
    return Captioned(video, start, end, candidates, filmstrip=filmstrip, damaged_frames=row["damaged_frames"])


def _record_path(request: CaptionRequest, video: Path, key: str) -> Path:
    """Where the captions of a video are kept. `key` is that of its reading."""
    spans = request.spans.get(video.absolute())
    return request.model.cache / LIBRARY / request.key / f"{digest_of(key, spans) if spans else key}.json"
