"""Each video's captions in the cache, by the request and the video's key, so that none is done or paid for twice."""

import base64
import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from reelcap.data.atomic import write_text
from reelcap.data.checksums import RECORD_ERRORS, parse_record
from reelcap.data.digests import hashed_files
from reelcap.data.errors import InputError
from reelcap.data.spans import Span
from reelcap.pipeline.captioning.backends.answer_markup import printable
from reelcap.pipeline.captioning.backends.answers import checked_again
from reelcap.pipeline.captioning.backends.backend import Candidate, FromFewerFrames
from reelcap.pipeline.captioning.backends.model import Model
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.log import log
from reelcap.pipeline.settings.backends import BUILT_IN_BACKENDS, CHAT_PROMPT, PLAIN_PROMPT
from reelcap.pipeline.storage.folders import LIBRARY
from reelcap.pipeline.storage.readings import Reading, video_readings
from reelcap.pipeline.storage.sealed import digest_of

FORMAT = 1
# A file holds one record a line. It has all of a video's clips, those of a run that did not finish the video, or a
# server's replies as they came.
_WHOLE = ".json"
_BEGUN = ".begun.json"
_REPLIES = ".replies.jsonl"
_appending = threading.Lock()


def remember(
    request: CaptionRequest, video: Path, reading: Reading, parts: Sequence[Captioned], is_whole: bool
) -> None:
    """Keep a video's captions. Those of one that is not whole are kept apart, so the next run asks for the rest."""
    key = request.key_of(reading)
    path = _own_path(request, video, key, _WHOLE if is_whole else _BEGUN)
    outdated = set()
    if is_whole or request.redo:
        outdated.update(_paths(request, video, key, _WHOLE, _BEGUN))
        if released := request.as_released:
            outdated.update(_paths(released, video, key, _WHOLE, _BEGUN))
    if is_whole:
        outdated.add(_own_path(request, video, key, _REPLIES))
    try:
        if parts:
            write_text(path, _record(parts))
            outdated.discard(path)
        for other in outdated:
            other.unlink(missing_ok=True)
    except OSError as error:
        log.warning(f"{video}: its captions cannot be kept in {request.model.cache} for next time ({error.strerror}).")


def keep_reply(request: CaptionRequest, reading: Reading, part: Captioned) -> None:
    """Keep one clip's caption until its video is whole. If that fails, `remember` will say why."""
    path = _own_path(request, part.video, request.key_of(reading), _REPLIES)
    with suppress(OSError), _appending:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write("\n" + _record([part]))  # on a new line, even if a kill has cut the last one short


def forget_replies(request: CaptionRequest, readings: Mapping[Path, Reading]) -> None:
    """Remove the replies that runs which stopped have kept for these videos."""
    for video, reading in readings.items():
        with suppress(OSError):
            _own_path(request, video, request.key_of(reading), _REPLIES).unlink()


def recall(request: CaptionRequest, readings: Mapping[Path, Reading]) -> dict[Path, VideoCaptions]:
    """The remembered captions of those videos that were finished for this request, and have no wrong one."""
    if request.redo:
        return {}
    recalled = {}
    for video, reading in readings.items():
        for clips in _records(request, video, reading, _WHOLE):
            if all(clips):
                parts = list(filter(None, clips))
                recalled[video] = VideoCaptions(
                    video, parts, digest=reading.file.digest, key=reading.key, kinds=reading.kinds
                )
                break
    return recalled


def recall_begun(request: CaptionRequest, readings: Mapping[Path, Reading]) -> dict[Path, dict[Span, Captioned]]:
    """The finished clips of videos that are not finished."""
    if request.redo:
        return {}
    begun: dict[Path, dict[Span, Captioned]] = {}
    for video, reading in readings.items():
        parts = [*released_clips(request, video, reading), *_usable_clips(request, video, reading)]
        if parts:
            begun[video] = {part.span: part for part in parts}
    return begun


def released_clips(request: CaptionRequest, video: Path, reading: Reading) -> list[Captioned]:
    """The clips that release 5643dad captioned, if it may have found other shots or heard other words.

    Where the model was told a clip's words, they are its `speech`.
    """
    released = request.as_released
    if not released or request.redo:
        return []
    parts = _usable_clips(released, video, reading)
    if parts and released.transcriber and released.tells_speech:
        cues = released.transcriber.recall(reading)
        return [] if cues is None else VideoCaptions(video, parts).with_speech(cues).parts
    return parts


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

    def is_remembered(key: str) -> bool:
        return any(path.exists() for path in _paths(request, video, key, _WHOLE))

    return any(map(is_remembered, reading.earlier_keys)) and not is_remembered(request.key_of(reading))


def has_wrong_captions(request: CaptionRequest, video: Path, reading: Reading) -> bool:
    """Whether a finished video is remembered with an answer that cannot be used."""
    return not all(all(clips) for clips in _records(request, video, reading, _WHOLE))


def _record(parts: Sequence[Captioned]) -> str:
    rows = [
        {
            "span": [part.start_seconds, part.end_seconds],
            "candidates": list(map(asdict, part.candidates)),
            "filmstrip": base64.b64encode(part.filmstrip).decode(),
            "damaged_frames": part.damaged_frames,
            "prompt": part.prompt,
        }
        for part in parts
    ]
    return json.dumps({"version": FORMAT, "parts": rows, "digest": digest_of(rows)})


def _usable_clips(request: CaptionRequest, video: Path, reading: Reading) -> list[Captioned]:
    """The clips that can be used among all of a video's records, the newest last."""
    return [part for clips in _records(request, video, reading, _WHOLE, _BEGUN, _REPLIES) for part in clips if part]


def _records(
    request: CaptionRequest, video: Path, reading: Reading, *suffixes: str
) -> Iterator[list[Captioned | None]]:
    """The clips of each of a video's records, with None for one that cannot be used. Damaged records are left out."""
    for path in _paths(request, video, request.key_of(reading), *suffixes):
        lines = []
        with suppress(OSError):
            lines = path.read_bytes().splitlines()
        for line in lines:
            if parts := _parts(video, line, path):
                yield [_usable(part, request.model) for part in parts]


def _parts(video: Path, line: bytes, path: Path) -> list[Captioned]:
    """The clips in a record. One that is damaged or of another version has none."""
    with suppress(InputError, *RECORD_ERRORS):
        record = parse_record(line, path, FORMAT)
        if record["version"] == FORMAT and record["digest"] == digest_of(record["parts"]):
            return [_part(video, row) for row in record["parts"]]
    return []


def _part(video: Path, row: dict) -> Captioned:
    """A clip from its entry in a record."""
    start, end = row["span"]
    return Captioned(
        video,
        start,
        end,
        list(map(_candidate, row["candidates"])),
        filmstrip=base64.b64decode(row["filmstrip"]),
        damaged_frames=row["damaged_frames"],
        prompt=row.get("prompt", ""),
    )


def _candidate(fields: dict) -> Candidate:
    kind = FromFewerFrames if "frames" in fields else Candidate
    return replace(kind(**fields), ids=tuple(fields["ids"]))


def _usable(part: Captioned, model: Model) -> Captioned | None:
    """A remembered clip as it may be used, or None if its caption must be asked for again.

    Release 5643dad recorded no prompt, and kept a chat model's answer as it came.
    """
    if model.folder:
        return part
    prompt = model.prompt
    if part.prompt:  # the two default prompts have one key, but only the old one's captions may stand for the other's
        return part if part.prompt in (prompt, PLAIN_PROMPT) else None
    if model.settings.model in BUILT_IN_BACKENDS and prompt != PLAIN_PROMPT:
        one_sentence = model.settings.model_config.one_sentence
        candidates = [checked_again(candidate, one_sentence) for candidate in part.candidates]
    else:
        candidates = [replace(candidate, text=printable(candidate.text)) for candidate in part.candidates]
    if not candidates[0]:
        return None
    asked = PLAIN_PROMPT if prompt == CHAT_PROMPT else prompt
    return replace(part, candidates=list(filter(None, candidates)), prompt=asked)


def _own_path(request: CaptionRequest, video: Path, key: str, suffix: str) -> Path:
    """Where a video's file of this kind is written. `key` is that of its reading."""
    spans = request.spans.get(video.absolute())
    return request.model.cache / LIBRARY / request.key / f"{digest_of(key, spans) if spans else key}{suffix}"


def _paths(request: CaptionRequest, video: Path, key: str, *suffixes: str) -> list[Path]:
    """All the places where a video's files of these kinds may be."""
    names = [_own_path(request, video, key, suffix).name for suffix in suffixes]
    return [folder / name for name in names for folder in request.folders]
