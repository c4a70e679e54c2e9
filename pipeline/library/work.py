"""Captioning a group of videos, here or on a worker. The model is loaded only if one of them needs it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from data.changes import unchanged
from data.digests import hashed_files
from data.ids import counted_note
from pipeline.cache.readings import Reading, video_readings
from pipeline.captioning.results import Captioned
from pipeline.features.plan import Failure
from pipeline.library.job import CaptionJob, require_same_model
from pipeline.library.remembered import VideoCaptions, is_outdated, recall, remember
from pipeline.log import log
from pipeline.settings.extract import GROUP_SIZE
from pipeline.stage_inputs import captioner_files

if TYPE_CHECKING:
    from pipeline.caption import LoadedModel

LARGEST_GROUP = 2048
_loaded: dict[str, "LoadedModel"] = {}


def in_groups(videos: Sequence[Path], job: CaptionJob) -> Iterator[Sequence[Path]]:
    """Groups start small and grow: each is hashed before its first caption, and its decoders run dry at its end."""
    fixed, done = job.settings.extract.group_size, 0
    while done < len(videos):
        size = fixed or min(max(GROUP_SIZE, done), LARGEST_GROUP)
        yield videos[done : done + size]
        done += size


def caption_group(
    job: CaptionJob, videos: Sequence[Path], on_video: Callable[[VideoCaptions], None] | None = None
) -> list[VideoCaptions]:
    done = []
    for group in in_groups(videos, job):
        for video in each_video(job, group):
            done.append(video)
            if on_video:
                on_video(video)
    return done


def each_video(
    job: CaptionJob,
    videos: Sequence[Path],
    pictures: Mapping[Path, Path] | None = None,
    on_part: Callable[[Captioned], None] = lambda part: None,
) -> Iterator[VideoCaptions]:
    """In order. `pictures` are as for `results_of`; they need the model, so then nothing is recalled."""
    files = hashed_files(videos, job.cache)
    readings, _ = video_readings(files, job.cache, job.settings.extract)
    known = {video: found for video in videos if not pictures and (found := recall(job, readings.get(video), video))}
    new = [video for video in videos if video not in known]
    outdated = [str(video) for video in new if video in readings and is_outdated(job, readings[video])]
    for note in counted_note("Videos that this Reelcap reads in a new way, captioned again", outdated):
        log.warning(note)
    asked = job.cutting, job.n_best, job.category, pictures or {}
    results = _model(job).results_of(new, *asked, files) if new else iter(())
    by_video = groupby(results, lambda one: Path(one.path) if isinstance(one, Failure) else one.video)
    for video in videos:
        parts, failure = [], None
        for result in known[video].parts if video in known else next(by_video)[1]:
            if isinstance(result, Failure):
                failure = result
            else:
                parts.append(result)
                on_part(result)
        if video in readings and video not in known and not failure:
            _remember(job, readings[video], parts)
        yield VideoCaptions(video, parts, failure)


def forget_model() -> None:
    _loaded.clear()


def _model(job: CaptionJob) -> "LoadedModel":
    """Kept between the groups of one job."""
    from pipeline.caption import LoadedModel

    key = repr((job.key, job.model, job.cache, job.settings))
    if not (model := _loaded.get(key)):
        forget_model()
        with unchanged(captioner_files(job.model, job.settings, job.cache)):
            require_same_model(job)
            model = LoadedModel.of(job.model, job.settings, job.cache)
        _loaded[key] = model
    return model


def _remember(job: CaptionJob, reading: Reading, parts: list[Captioned]) -> None:
    try:
        remember(job, reading, parts)
    except OSError as error:
        log.warning(f"{parts[0].video}: its captions cannot be kept in {job.cache} for next time ({error.strerror}).")
