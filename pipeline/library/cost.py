"""The disk that captioning a library will take."""

import random
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from statistics import fmean

from reelcap.data.video.decoders import decode_all
from reelcap.data.video.filmstrips import USUAL_BYTES
from reelcap.data.video.grid import Scenes
from reelcap.data.video.messages import DecodeRequest, Done
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.library.formats import FORMATS
from reelcap.pipeline.library.page import MOST_PICTURES_INSIDE
from reelcap.pipeline.log import log
from reelcap.pipeline.runs.costs.cost import Cost

MEASURING_SECONDS = 1.5
_USUAL_SHOT_SECONDS = 5.0
_BYTES_A_VIDEO = 500
_BYTES_A_CLIP = 400
_BYTES_A_PAGE = 12e3
_BASE64_GROWTH = 4 / 3
_SAMPLED_VIDEOS = 200


def announce_cost(
    request: CaptionRequest, done: Sequence[VideoCaptions], left: Sequence[Path], formats: Sequence[str], out: Path
) -> None:
    """Log what is left to do and the disk that it needs, or refuse it for want of room."""
    lengths = video_lengths(left, request) if request.cutting else {}
    cost = untimed_cost(request, done, left, lengths, formats)
    cost.require_room(request.model.cache, out)
    if left:
        log.info(cost.line)


def untimed_cost(
    request: CaptionRequest,
    done: Sequence[VideoCaptions],
    left: Collection[Path],
    lengths: Mapping[Path, float],
    formats: Sequence[str],
    tried: Sequence[Captioned] = (),
) -> Cost:
    """The disk that a library needs. `lengths` has the videos that are left if they are cut, and `tried` any clips."""
    clips_left = _count_clips(request, lengths, tried) if request.cutting else len(left)
    all_clips = clips_left + sum(len(video.parts) for video in done)
    samples = [*tried, *(part for video in done[:_SAMPLED_VIDEOS] for part in video.parts)]
    filmstrip_bytes = fmean([len(part.filmstrip) for part in samples if part.filmstrip] or [USUAL_BYTES])
    out_bytes = all_clips * sum(FORMATS[name].bytes_a_clip for name in formats)
    if "html" in formats:
        picture_bytes = filmstrip_bytes * _BASE64_GROWTH if all_clips <= MOST_PICTURES_INSIDE else filmstrip_bytes
        out_bytes += all_clips * (picture_bytes + _BYTES_A_CLIP) + _BYTES_A_PAGE
    cache_bytes = len(left) * _BYTES_A_VIDEO + clips_left * (_BASE64_GROWTH * filmstrip_bytes + _BYTES_A_CLIP)
    return Cost("caption", len(done) + len(left), len(left), cache_bytes=cache_bytes, out_bytes=out_bytes)


def _count_clips(request: CaptionRequest, lengths: Mapping[Path, float], tried: Sequence[Captioned]) -> int:
    """About how many windows or shots videos of these lengths are cut into."""
    if isinstance(request.cutting, float):
        clip_seconds = request.cutting
    elif isinstance(request.cutting, Scenes) and tried:
        clip_seconds = fmean(part.end_seconds - part.start_seconds for part in tried)
    else:
        clip_seconds = _USUAL_SHOT_SECONDS
    return sum(max(1, round(seconds / clip_seconds)) for seconds in lengths.values())


def video_lengths(videos: Sequence[Path], request: CaptionRequest) -> dict[Path, float]:
    """The seconds of each video. As many are measured as there is time for, and the rest are judged by their sizes."""
    shuffled = random.Random(0).sample(videos, len(videos))
    questions = [DecodeRequest(video.absolute(), cutting=()) for video in shuffled]
    measured = {}
    start = time.monotonic()
    with closing(decode_all(questions, 1, request.model.settings.extract.stall_seconds)) as answers:
        for at, answer in filter(None, answers):
            measured[shuffled[at]] = answer.pictures[1] - answer.pictures[0] if isinstance(answer, Done) else 0.0
            if time.monotonic() - start > MEASURING_SECONDS:
                break
    seconds_a_byte = sum(measured.values()) / max(1, sum(map(file_size, measured)))
    return {video: measured[video] if video in measured else file_size(video) * seconds_a_byte for video in videos}


def file_size(video: Path) -> int:
    """The bytes of a file, or 0 if it cannot be read. Decoding it will then say why."""
    with suppress(OSError):
        return video.stat().st_size
    return 0
