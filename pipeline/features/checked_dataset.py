"""The dataset of a flow or a command, checked before any long work."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from reelcap.data.addresses import Location, RemoteFile
from reelcap.data.datasets.check import FOR_TRAINING, check_dataset, leaks
from reelcap.data.datasets.dataset import Clip, Dataset, fit_spans, limited, load_dataset
from reelcap.data.datasets.share import EVERYTHING, Share
from reelcap.data.digests import Hashed, hashed_files
from reelcap.data.errors import InputError
from reelcap.data.settings import DataSettings
from reelcap.data.spans import Span
from reelcap.data.video.files import settled
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.storage.readings import picture_spans, video_readings
from reelcap.pipeline.storage.remote.downloads import look_at
from reelcap.pipeline.storage.remote.inputs import Inputs
from reelcap.pipeline.storage.remote.known_videos import KnownVideos

_ALL_TEST = "The caption files name no test split, so every video counts as a test video."


def fitted_dataset(
    captions: Sequence[Location],
    videos: Location | None,
    cache: Path,
    limit: int = 0,
    settings: DataSettings | None = None,
    settle_seconds: float = 0,
    share: Share = EVERYTHING,
    download_new: bool = False,
) -> tuple[Dataset, dict[Path, str]]:
    """Load a dataset, and hold its spans to the lengths of their files. Gives it and each file's digest.

    The clips of files that changed within `settle_seconds`, or that are not in the `share`, are left out.
    A new remote video is downloaded only if it has spans, or with `download_new`. Until then its digest is made up.
    """
    inputs = Inputs(cache)
    listing = inputs.videos(videos) if videos else None
    whole = load_dataset(inputs.captions(captions), listing, None, settings)
    dataset = _ready_share(limited(whole, limit) if limit else whole, settle_seconds, share)
    paths = _paths(dataset.clips.values())
    with_spans = _paths(clip for clip in dataset.clips.values() if clip.span)
    if dataset.remote:
        digests, pictures = _look_remotely(dataset.remote, paths, with_spans, download_new, cache)
    else:
        files = hashed_files(paths, cache)
        digests = {path: file.digest for path, file in files.items()}
        pictures = _local_pictures({path: files[path] for path in with_spans if path in files}, cache)
    if with_spans:
        dataset = _with_fitted_spans(dataset, whole, pictures)
    return dataset, digests


def videos_as_dataset(videos: Location, cache: Path, settle_seconds: float, share: Share) -> Dataset:
    """A folder's videos as clips without captions. It leaves out those that `fitted_dataset` would."""
    listing = Inputs(cache).videos(videos)
    clips = {video: Clip(video, (), "test", path) for video, path in listing.videos.items()}
    dataset = Dataset(clips, videos=listing.folder, notes=listing.notes(), remote=listing.remote)
    return _ready_share(dataset, settle_seconds, share)


def _ready_share(dataset: Dataset, settle_seconds: float, share: Share) -> Dataset:
    """The dataset without the clips of other jobs' files, and of local files that may still be being copied."""
    paths = [path for path in _paths(dataset.clips.values()) if share.has_video(path, dataset.videos or Path())]
    paths, notes = settled(paths, 0 if dataset.remote else settle_seconds)
    kept = set(paths)
    clips = {name: clip for name, clip in dataset.clips.items() if clip.path is None or clip.path in kept}
    return replace(dataset, clips=clips, notes=[*dataset.notes, *notes])


def _paths(clips: Iterable[Clip]) -> list[Path]:
    """The clips' files, each once."""
    return list(dict.fromkeys(clip.path for clip in clips if clip.path))


def _local_pictures(files: Mapping[Path, Hashed], cache: Path) -> dict[Path, Span]:
    """When the pictures of each of these files begin and end."""
    readings, _ = video_readings(files, cache, ExtractSettings())
    return picture_spans(readings, cache, ExtractSettings())


def _look_remotely(
    remote: Mapping[Path, RemoteFile], paths: list[Path], with_spans: list[Path], download_new: bool, cache: Path
) -> tuple[dict[Path, str], dict[Path, Span]]:
    """The digests of the remote videos that `paths` stand for, and when the pictures of those `with_spans` are."""
    known = KnownVideos(cache)
    unknown = [remote[path] for path in with_spans if not known.pictures(remote[path])]
    if download_new:
        unknown += [remote[path] for path in paths if remote[path] not in known]
    look_at(dict.fromkeys(unknown), known, cache)
    digests = {path: known.reading(remote[path]).file.digest for path in paths}
    return digests, {path: times for path in with_spans if (times := known.pictures(remote[path]))}


def _with_fitted_spans(part: Dataset, whole: Dataset, pictures: Mapping[Path, Span]) -> Dataset:
    """Part of a dataset, with its spans held to the times at which their files have pictures."""
    fitted = fit_spans(whole, pictures)  # the whole, since it matters whether a span is its file's only one
    clips = {name: clip for name, clip in fitted.clips.items() if name in part.clips}
    new_notes = fitted.notes[len(whole.notes) :]
    return replace(part, clips=clips, notes=[*part.notes, *new_notes])


def checked_dataset(
    captions: Sequence[Location],
    videos: Location | None,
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


def checked_again(dataset: Dataset, cache: Path) -> Dataset:
    """A checked dataset of remote videos, held to the rule on copies once extraction has found all their digests."""
    known = KnownVideos(cache)
    digests = {path: known.reading(dataset.remote[path]).file.digest for path in _paths(dataset.clips.values())}
    warnings, errors = leaks(dataset, digests)
    if errors:
        raise InputError("\n".join(errors))
    return replace(dataset, notes=list(dict.fromkeys([*dataset.notes, *warnings])))
