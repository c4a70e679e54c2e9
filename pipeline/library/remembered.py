"""Each finished video's captions in the cache, by the job and the video's key, so that no video is done twice."""

import base64
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from data.atomic import write_text
from data.digests import hashed_files
from pipeline.cache.files import LIBRARY
from pipeline.cache.readings import Reading, video_readings
from pipeline.cache.sealed import digest_of
from pipeline.captioning.results import Candidate, Captioned
from pipeline.features.plan import Failure
from pipeline.library.job import CaptionJob

FORMAT = 1


@dataclass(frozen=True)
class VideoCaptions:
    video: Path
    parts: list[Captioned]
    failure: Failure | None = None
    """A video that is damaged part-way has both."""


def remember(job: CaptionJob, reading: Reading, parts: Sequence[Captioned]) -> None:
    rows = [
        {
            "span": [part.start_seconds, part.end_seconds],
            "candidates": list(map(asdict, part.candidates)),
            "filmstrip": base64.b64encode(part.filmstrip).decode(),
            "damaged_frames": part.damaged_frames,
        }
        for part in parts
    ]
    write_text(_record(job, reading.key), json.dumps({"version": FORMAT, "parts": rows, "digest": digest_of(rows)}))


def recall(job: CaptionJob, reading: Reading | None, video: Path) -> VideoCaptions | None:
    """A record that is damaged, or of another version, counts as none."""
    if job.redo or not reading:
        return None
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(_record(job, reading.key).read_bytes())
        if record["version"] == FORMAT and record["digest"] == digest_of(record["parts"]):
            return VideoCaptions(video, [_part(video, row) for row in record["parts"]])
    return None


def recall_unread(job: CaptionJob, videos: Sequence[Path]) -> list[VideoCaptions]:
    """Those that are known to be finished without hashing or decoding any of them."""
    readings, _ = video_readings(hashed_files(videos, job.cache, read=False), job.cache, job.settings.extract)
    return [found for video in videos if (found := recall(job, readings.get(video), video))]


def is_outdated(job: CaptionJob, reading: Reading) -> bool:
    """Whether the only captions that are remembered of it are from another way of reading it."""
    return any(_record(job, key).exists() for key in reading.earlier_keys) and not _record(job, reading.key).exists()


def _part(video: Path, row: dict) -> Captioned:
    (start, end), filmstrip = row["span"], base64.b64decode(row["filmstrip"])
    return Captioned(
        video,
        start,
        end,
        [Candidate(**one | {"ids": tuple(one["ids"])}) for one in row["candidates"]],
        filmstrip=filmstrip,
        damaged_frames=row["damaged_frames"],
    )


def _record(job: CaptionJob, key: str) -> Path:
    return job.cache / LIBRARY / job.key / f"{key}.json"
