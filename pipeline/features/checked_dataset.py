"""The dataset of a flow or a command, checked before any long work."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from reelcap.data.datasets.check import FOR_TRAINING, check_dataset
from reelcap.data.datasets.dataset import Dataset, fit_spans, limited, load_dataset
from reelcap.data.datasets.share import EVERYTHING, Share
from reelcap.data.digests import Hashed, hashed_files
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
    share: Share = EVERYTHING,
) -> tuple[Dataset, dict[Path, str]]:
    """Load a dataset, and hold its spans to the lengths of their files. Gives it and each file's digest.

    The clips of files that changed within `settle_seconds`, or that are not in the `share`, are left out.
    """
    whole = load_dataset(captions, videos, None, settings)
    dataset = limited(whole, limit) if limit else whole
    paths = list(dict.fromkeys(clip.path for clip in dataset.clips.values() if clip.path))
    paths, notes = settled([path for path in paths if share.has_video(path, videos or Path())], settle_seconds)
    kept = set(paths)
    clips = {name: clip for name, clip in dataset.clips.items() if clip.path is None or clip.path in kept}
    dataset = replace(dataset, clips=clips, notes=[*dataset.notes, *notes])
    files = hashed_files(paths, cache)
    dataset = _with_fitted_spans(dataset, whole, files, cache)
    return dataset, {path: file.digest for path, file in files.items()}


def _with_fitted_spans(part: Dataset, whole: Dataset, files: Mapping[Path, Hashed], cache: Path) -> Dataset:
    """Part of a dataset, with its spans held to the times at which their files have pictures."""
    with_spans = {clip.path for clip in part.clips.values() if clip.span and clip.path}
    if not with_spans:
        return part
    from reelcap.pipeline.storage.readings import picture_spans, video_readings

    readings, _ = video_readings({path: files[path] for path in with_spans & files.keys()}, cache, ExtractSettings())
    pictures = picture_spans(readings, cache, ExtractSettings())
    fitted = fit_spans(whole, pictures)  # the whole, since it matters whether a span is its file's only one
    clips = {name: clip for name, clip in fitted.clips.items() if name in part.clips}
    new_notes = fitted.notes[len(whole.notes) :]
    return replace(part, clips=clips, notes=[*part.notes, *new_notes])


def checked_dataset(
    captions: Sequence[Path],
    videos: Path | None,
    cache: Path,
    limit: int = 0,
    for_training: bool = True,
    keep_splits: bool = False,
    settings: DataSettings | None = None,
) -> Dataset:
    """Load a dataset, and refuse it if it cannot be trained on or scored. Its notes are all the warnings about it.

    Without training there is nothing to hold out from, so clips for which the files name no test split are all test.
    `keep_splits` holds out the clips that training would, so that an untrained model's scores compare with a run's.
    """
    dataset, digests = fitted_dataset(captions, videos, cache, limit, settings)
    has_test_split = bool(dataset.split("test")) and (keep_splits or not dataset.split_hashed)
    if not for_training and not has_test_split:
        clips = {video: replace(clip, split="test") for video, clip in dataset.clips.items()}
        dataset = replace(dataset, clips=clips, contested=[], notes=[*dataset.notes, _ALL_TEST])
    summary = check_dataset(dataset, digests, needs=FOR_TRAINING if for_training else ["test"])
    if summary.errors:
        raise InputError("\n".join(summary.errors))
    clips = {video: clip for video, clip in dataset.clips.items() if for_training or clip.split != "train"}
    return replace(dataset, clips=clips, notes=summary.warnings)
