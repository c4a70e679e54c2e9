"""The dataset of a flow or a command, checked before any long work."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from reelcap.data.datasets.check import FOR_TRAINING, check_dataset
from reelcap.data.datasets.dataset import Dataset, fit_spans, limited, load_dataset
from reelcap.data.digests import hashed_files
from reelcap.data.errors import InputError
from reelcap.data.settings import DataSettings
from reelcap.data.video.files import settled
from reelcap.pipeline.settings.extract import ExtractSettings

_ALL_TEST = "The caption files name no test split, so every video counts as a test video."


def fitted_dataset(
    captions: Sequence[Path],
    videos: Path | None,
    cache: Path,
    limit: int = 0,
    settings: DataSettings | None = None,
    settle_seconds: float = 0,
) -> tuple[Dataset, dict[Path, str]]:
    """With its spans held to the lengths of their files; and the files' digests.

    The clips of files that changed within `settle_seconds` are left out.
    """
    dataset = load_dataset(captions, videos, None, settings)
    some = limited(dataset, limit) if limit else dataset
    whole, notes = settled(list({clip.path: None for clip in some.clips.values() if clip.path}), settle_seconds)
    if notes:
        kept = {None, *whole}
        clips = {name: clip for name, clip in some.clips.items() if clip.path in kept}
        some = replace(some, clips=clips, notes=[*some.notes, *notes])
    files = hashed_files(whole, cache)
    if timed := {clip.path for clip in some.clips.values() if clip.span and clip.path}:
        from reelcap.pipeline.storage.readings import picture_spans, video_readings

        readings, _ = video_readings({path: files[path] for path in timed & files.keys()}, cache, ExtractSettings())
        pictures = picture_spans(readings, cache, ExtractSettings())
        fitted = fit_spans(dataset, pictures)  # the whole, since it matters whether a span is its file's only one
        clips = {name: clip for name, clip in fitted.clips.items() if name in some.clips}
        some = replace(some, clips=clips, notes=[*some.notes, *fitted.notes[len(dataset.notes) :]])
    return some, {path: file.digest for path, file in files.items()}


def checked_dataset(
    captions: Sequence[Path],
    videos: Path | None,
    cache: Path,
    limit: int = 0,
    for_training: bool = True,
    keep_splits: bool = False,
    settings: DataSettings | None = None,
) -> Dataset:
    """Its notes are all the warnings about it.

    Without training there is nothing to hold out from, so clips for which the files name no test split are all test.
    `keep_splits` holds out the clips that training would, so that an untrained model's scores compare with a run's.
    """
    dataset, digests = fitted_dataset(captions, videos, cache, limit, settings)
    if not for_training and ((dataset.split_hashed and not keep_splits) or not dataset.split("test")):
        clips = {video: replace(clip, split="test") for video, clip in dataset.clips.items()}
        dataset = replace(dataset, clips=clips, contested=[], notes=[*dataset.notes, _ALL_TEST])
    summary = check_dataset(dataset, digests, needs=FOR_TRAINING if for_training else ["test"])
    if summary.errors:
        raise InputError("\n".join(summary.errors))
    clips = {video: clip for video, clip in dataset.clips.items() if for_training or clip.split != "train"}
    return replace(dataset, clips=clips, notes=summary.warnings)
