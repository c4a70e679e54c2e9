"""Bring published features into the store, so that training needs no videos."""

import hashlib
import json
import math
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from reelcap.data.atomic import PARTIAL_SUFFIX
from reelcap.data.changes import Watch
from reelcap.data.datasets.dataset import Clip
from reelcap.data.digests import file_digests
from reelcap.data.errors import InputError
from reelcap.data.ids import IdIndex, distinct_names, without_extension
from reelcap.data.spans import is_all_of, with_span
from reelcap.data.store.identity import FOLDER, Identity, stored_identities
from reelcap.data.store.published import Published, feature_files, files_of_one_key, is_export, read_features, read_ids
from reelcap.data.store.shards import StoredVideo
from reelcap.data.store.store import SHARD_BYTES, Store
from reelcap.data.video.grid import resample
from reelcap.extractors.registry import SPECS

VERSION = 1
MAX_STEPS = 1000
_SPLIT_NAME = re.compile(r"(?i)(?<![a-z])(train|val|test)")


@dataclass(frozen=True)
class Imported:
    """What an import added to the store."""

    identities: list[Identity]
    videos: int
    width: int
    outside: list[str] = field(default_factory=list)
    """Spans that begin after the end of their video."""


def import_features(
    sources: Sequence[Path],
    name: str,
    steps: Sequence[int],
    cache: Path,
    *,
    key: str | None = None,
    ids_file: Path | None = None,
    trim_padding: bool | None = None,
    overwrite: bool = False,
    clips: Sequence[Clip] = (),
    rows_per_second: float | None = None,
) -> Imported:
    """Import the features in `sources` as the stream `name`, resampled to each number of `steps`.

    The spans of `clips` are cut out. The store changes only once every file has been read.
    """
    if rows_per_second is not None and not 0 < rows_per_second < math.inf:
        raise InputError(f"--rows-per-second must be above 0, not {rows_per_second:g}.")
    _require_usable(name, steps)
    files, key = files_of_one_key(feature_files(sources), key)
    ids = _listed_ids(ids_file) if ids_file else None
    watch = Watch(files)
    options: list[object] = [key, ids, bool(trim_padding)]
    if spans := sorted((clip.id, clip.span, clip.duration) for clip in clips if clip.span):
        options += [spans, rows_per_second]
    digest = _import_digest(files, options, cache)
    method = "imported; rows averaged by overlap"
    if trim_padding:
        method += "; trailing zero rows dropped"
    identities = [Identity(name, count, digest, method, VERSION, imported=True) for count in dict.fromkeys(steps)]
    replaced = [old for old in stored_identities(cache) if old.imported and old.name == name and old.weights != digest]
    if replaced and not overwrite:
        raise InputError(f"Other features are already imported as {name}. Give another --name, or --overwrite.")

    with TemporaryDirectory(PARTIAL_SUFFIX, ".import-", cache) as staging:
        stores = [Store(Path(staging), identity) for identity in identities]
        videos = _read_videos(files, key, ids)
        if trim_padding is None:
            videos = map(_refusing_padding, videos)
        elif trim_padding:
            videos = map(_without_padding, videos)
        outside: list[str] = []
        _write_resampled(cut_into_spans(videos, clips, rows_per_second, outside), stores)
        watch.require_unchanged()
        result = Imported(identities, len(stores[0].places), stores[0].width, outside)
        _move_into_cache(stores, replaced, cache)
    return result


def _import_digest(files: Sequence[Path], options: Sequence[object], cache: Path) -> str:
    """A digest of the files' names and contents, and of the options that change what is read from them."""
    digests = file_digests(files, cache)
    if unread := [path for path in files if path not in digests]:
        raise InputError(f"{unread[0]}: cannot be read. Check that it is a file, and that you have permission.")
    contents = sorted((path.name, digest) for path, digest in digests.items())
    return hashlib.sha256(json.dumps([contents, *options]).encode()).hexdigest()


def _write_resampled(videos: Iterator[Published], stores: Sequence[Store]) -> None:
    """Write every video to each store, resampled to that store's steps."""
    for shard in _in_shards(videos, max(store.identity.steps for store in stores)):
        for store in stores:
            rows = [StoredVideo(video.video, resample(video.features, store.identity.steps)) for video in shard]
            store.write(rows, "imported")


def _move_into_cache(staged: Sequence[Store], replaced: Sequence[Identity], cache: Path) -> None:
    """Move finished stores into the cache, in place of any of the same identity and of the `replaced`."""
    (cache / FOLDER).mkdir(exist_ok=True)
    for identity in [*replaced, *(store.identity for store in staged)]:
        shutil.rmtree(Store(cache, identity).folder, ignore_errors=True)
    for store in staged:
        store.folder.rename(Store(cache, store.identity).folder)


def _require_usable(name: str, steps: Sequence[int]) -> None:
    """Refuse a name or a number of steps that an imported stream cannot have."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}", name):
        raise InputError(f"--name {name!r} cannot be used. Give up to 60 letters, digits, '-' and '_'.")
    if name in SPECS:
        raise InputError(f"--name {name} is one of Reelcap's own extractors. Give another, such as my-{name}.")
    if not steps or not all(1 <= count <= MAX_STEPS for count in steps):
        raise InputError(f"--steps must be from 1 to {MAX_STEPS}; got {list(steps)}.")


def _listed_ids(path: Path) -> list[str]:
    """The video ids in a text file, one a line."""
    try:
        return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not a readable UTF-8 file with one video id a line ({error}).") from None


def _read_videos(files: Sequence[Path], key: str | None, ids: Sequence[str] | None) -> Iterator[Published]:
    """Read every video's features, and refuse a video that comes twice or has another width than the first.

    Ids lose a video file's extension, unless that tells two apart.
    """
    all_ids = [video for path in files for video in read_ids(path, key, ids)]
    names = distinct_names({video: (without_extension(video), video) for video in all_ids})
    file_of: dict[str, Path] = {}
    first = None
    for path in files:
        for published in read_features(path, key, ids):
            video = names.get(published.video, published.video)  # a file that has changed since is refused afterwards
            if first is None:
                first = published
            if video in file_of:
                raise _repeated(video, path, file_of[video])
            if published.features.shape[1] != first.features.shape[1]:
                raise InputError(
                    f"{path}: {video} has shape {published.features.shape}, but {first.video} has "
                    f"{first.features.shape}. Every video must be (time, width), with one width."
                )
            file_of[video] = path
            yield Published(video, path, published.features)
    for video, path in file_of.items():  # a.npy beside a.mp4.npy
        bare = without_extension(video)
        if bare == without_extension(bare) and file_of.get(bare, path) != path:
            raise _repeated(bare, path, file_of[bare])
    if first:
        _refuse_table_without_ids(first, list(file_of))


def _refuse_table_without_ids(first: Published, videos: Sequence[str]) -> None:
    """Refuse what may be a table with a row for each video: one unnamed array, or a few that are named for splits."""
    named_for_splits = len(videos) <= 3 and all(_SPLIT_NAME.search(video) for video in videos)
    if not first.named and len(first.features) > 1 and (len(videos) == 1 or named_for_splits):
        raise InputError(
            f"{first.path}: an array of shape {first.features.shape} with no ids may be one video, or a row for each "
            f"of {len(first.features):,}. Add --ids FILE, with a video's id on each line; one line if it is one video."
        )


def _repeated(video: str, path: Path, other: Path) -> InputError:
    """The error for a video whose features are in two files."""
    return InputError(
        f"{path}: {video} is also in {other}. Import one kind of features at a time; "
        "if each file is one video, name its array with --key."
    )


def _in_shards(videos: Iterator[Published], steps: int) -> Iterator[list[Published]]:
    """The videos in lists that each fill about one shard, at their own length or at `steps` if that is more."""
    shard = []
    size = 0
    for video in videos:
        shard.append(video)
        size += max(len(video.features), steps) * video.features[0].nbytes
        if size >= SHARD_BYTES:
            yield shard
            shard = []
            size = 0
    if shard:
        yield shard


def _without_padding(video: Published) -> Published:
    """A video without the rows of zeros at its end. One that is all zeros stays as it is."""
    used = np.flatnonzero(video.features.any(axis=1))
    return replace(video, features=video.features[: used[-1] + 1]) if len(used) else video


def _refusing_padding(video: Published) -> Published:
    """Pass a video on, or refuse it if it ends in rows of zeros.

    Padding that is kept would move every step, and silence that is dropped would too. Only the user knows which it is.
    """
    rows = video.features
    if not rows[-1].any() and rows.any() and not is_export(video.path):
        raise InputError(
            f"{video.path}: {video.video} ends in rows of zeros. Add --trim-padding if they only fill it to a common "
            "length, or --keep-zeros if they are part of the video, as silence may be."
        )
    return video


def cut_into_spans(
    videos: Iterable[Published], clips: Sequence[Clip], rows_per_second: float | None, outside: list[str]
) -> Iterator[Published]:
    """Each video as it is, then its spans. Those that begin after its end are added to `outside`."""
    by_video = defaultdict(list)
    for clip in clips:
        if clip.span:
            by_video[clip.video].append(clip)
    index = IdIndex({video: [video] for video in by_video})
    for whole in videos:
        yield whole
        matches = index.closest(whole.video)
        if len(matches) != 1:
            continue
        clips_of_video = by_video[matches[0]]
        for clip in clips_of_video:
            assert clip.span
            duration = len(whole.features) / rows_per_second if rows_per_second else clip.duration
            if not duration:
                raise InputError(
                    f"{whole.path}: to cut {clip.video} into spans its length is needed. Add --rows-per-second, or "
                    "give the caption file a `duration` field."
                )
            is_whole_video = len(clips_of_video) == 1 and is_all_of(clip.span, duration)
            start, end = (0.0, duration) if is_whole_video else clip.span
            if start >= duration:
                outside.append(clip.id)
            else:
                rows = _rows_between(whole.features, start, end, duration)
                yield Published(with_span(whole.video, clip.span), whole.path, rows)


def _rows_between(features: np.ndarray, start: float, end: float, duration: float) -> np.ndarray:
    """The rows that overlap a span of a video, and at least one. Times are in seconds."""
    first = math.floor(max(0, start) / duration * len(features) + 1e-9)
    stop = math.ceil(min(1, end / duration) * len(features) - 1e-9)
    return features[first : max(stop, first + 1)]
