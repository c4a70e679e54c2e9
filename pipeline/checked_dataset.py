"""The dataset of a flow or a command, checked before any long work."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from data.datasets.check import FOR_TRAINING, check_dataset
from data.datasets.dataset import Dataset, limited, load_dataset
from data.datasets.fitting import fit_spans
from data.digests import file_digests
from data.errors import InputError
from data.settings import DataSettings
from pipeline.devices.cores import usable_cores

_ALL_TEST = "The caption files name no test split, so every video counts as a test video."


def fitted_dataset(
    captions: Sequence[Path], videos: Path | None, cache: Path, limit: int = 0, settings: DataSettings | None = None
) -> tuple[Dataset, dict[Path, str]]:
    """With its spans held to the lengths of their files; and the files' digests."""
    dataset = load_dataset(captions, videos, None, settings)
    some = limited(dataset, limit) if limit else dataset
    digests = file_digests({clip.path: None for clip in some.clips.values() if clip.path}, cache)
    if timed := {clip.path for clip in some.clips.values() if clip.span and clip.path}:
        from data.video.durations import video_durations

        durations = video_durations(
            {path: digests[path] for path in timed & digests.keys()}, cache, min(8, usable_cores())
        )
        fitted = fit_spans(dataset, durations)  # the whole, since it matters whether a span is its file's only one
        clips = {name: clip for name, clip in fitted.clips.items() if name in some.clips}
        some = replace(some, clips=clips, notes=[*some.notes, *fitted.notes[len(dataset.notes) :]])
    return some, digests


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
