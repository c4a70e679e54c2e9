"""Captioning a group of videos, here or on a worker. The model is loaded only if one of them needs it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from data.digests import file_digests
from pipeline.captioning.results import Captioned
from pipeline.features.plan import Failure
from pipeline.library.job import CaptionJob
from pipeline.library.remembered import VideoCaptions, recall, remember
from pipeline.log import log
from pipeline.settings.extract import GROUP_SIZE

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
    digests = file_digests(videos, job.cache)
    known = {video: found for video in videos if not pictures and (found := recall(job, digests.get(video), video))}
    new = [video for video in videos if video not in known]
    results = _model(job).results_of(new, job.cutting, job.n_best, job.category, pictures or {}) if new else iter(())
    by_video = groupby(results, lambda one: Path(one.path) if isinstance(one, Failure) else one.video)
    for video in videos:
        parts, failure = [], None
        for result in known[video].parts if video in known else next(by_video)[1]:
            if isinstance(result, Failure):
                failure = result
            else:
                parts.append(result)
                on_part(result)
        if video in digests and video not in known and not failure:
            _remember(job, digests[video], parts)
        yield VideoCaptions(video, parts, failure)


def forget_model() -> None:
    _loaded.clear()


def _model(job: CaptionJob) -> "LoadedModel":
    """Kept between the groups of one job."""
    from pipeline.caption import LoadedModel

    key = repr((job.key, job.model, job.cache, job.settings))
    if not (model := _loaded.get(key)):
        forget_model()
        model = _loaded[key] = LoadedModel.of(job.model, job.settings, job.cache)
    return model


def _remember(job: CaptionJob, digest: str, parts: list[Captioned]) -> None:
    try:
        remember(job, digest, parts)
    except OSError as error:
        log.warning(f"{parts[0].video}: its captions cannot be kept in {job.cache} for next time ({error.strerror}).")
