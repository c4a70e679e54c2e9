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
from reelcap.data.store.published import Published, feature_files, is_export, read_features, read_ids
from reelcap.data.store.shards import StoredVideo
from reelcap.data.store.store import SHARD_BYTES, Store
from reelcap.data.video.grid import resample
from reelcap.extractors.registry import SPECS

VERSION = 1
MAX_STEPS = 1000
_A_WHOLE_SPLIT = re.compile(r"(?i)(?<![a-z])(train|val|test)")


@dataclass(frozen=True)
class Imported:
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
    """All or nothing: the store changes only once every file has been read. The spans of `clips` are cut out."""
    if rows_per_second is not None and not 0 < rows_per_second < math.inf:
        raise InputError(f"--rows-per-second must be above 0, not {rows_per_second:g}.")
    _require_usable(name, steps)
    files, ids = feature_files(sources), _listed_ids(ids_file) if ids_file else None
    watch = Watch(files)
    digests = file_digests(files, cache)
    if unread := [path for path in files if path not in digests]:
        raise InputError(f"{unread[0]}: cannot be read. Check that it is a file, and that you have permission.")
    content: list[object] = [
        sorted((path.name, digest) for path, digest in digests.items()),
        key,
        ids,
        bool(trim_padding),
    ]
    if spans := sorted((clip.id, clip.span, clip.duration) for clip in clips if clip.span):
        content += [spans, rows_per_second]
    digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()
    method = "imported; rows averaged by overlap" + ("; trailing zero rows dropped" if trim_padding else "")
    identities = [Identity(name, count, digest, method, VERSION, imported=True) for count in dict.fromkeys(steps)]
    replaced = [old for old in stored_identities(cache) if old.imported and old.name == name and old.weights != digest]
    if replaced and not overwrite:
        raise InputError(f"Other features are already imported as {name}. Give another --name, or --overwrite.")

    with TemporaryDirectory(PARTIAL_SUFFIX, ".import-", cache) as staging:
        stores = [Store(Path(staging), identity) for identity in identities]
        wholes, outside = _consistent(files, key, ids), list[str]()
        if trim_padding is not False:
            wholes = map(_without_padding if trim_padding else _refusing_padding, wholes)
        for videos in _shardfuls(cut_into_spans(wholes, clips, rows_per_second, outside), max(steps)):
            for store in stores:
                rows = [StoredVideo(one.video, resample(one.features, store.identity.steps)) for one in videos]
                store.write(rows, "imported")
        watch.require_unchanged()
        result = Imported(identities, len(stores[0].places), stores[0].width, outside)
        (cache / FOLDER).mkdir(exist_ok=True)
        for identity in [*replaced, *identities]:
            shutil.rmtree(Store(cache, identity).folder, ignore_errors=True)
        for store in stores:
            store.folder.rename(Store(cache, store.identity).folder)
    return result


def _require_usable(name: str, steps: Sequence[int]) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}", name):
        raise InputError(f"--name {name!r} cannot be used. Give up to 60 letters, digits, '-' and '_'.")
    if name in SPECS:
        raise InputError(f"--name {name} is one of Reelcap's own extractors. Give another, such as my-{name}.")
    if not steps or not all(1 <= count <= MAX_STEPS for count in steps):
        raise InputError(f"--steps must be from 1 to {MAX_STEPS}; got {list(steps)}.")


def _listed_ids(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not a readable UTF-8 file with one video id a line ({error}).") from None


def _consistent(files: Sequence[Path], key: str | None, ids: Sequence[str] | None) -> Iterator[Published]:
    """Each video once, all of one width, under ids without a video file's extension unless that tells two apart."""
    names = distinct_names({one: (without_extension(one), one) for path in files for one in read_ids(path, key, ids)})
    seen: dict[str, Path] = {}
    first = None
    for path in files:
        for found in read_features(path, key, ids):
            video = names.get(found.video, found.video)  # a file that has changed since is refused afterwards
            first = first or found
            if video in seen:
                raise _repeated(video, path, seen[video])
            if found.features.shape[1] != first.features.shape[1]:
                raise InputError(
                    f"{path}: {video} has shape {found.features.shape}, but {first.video} has "
                    f"{first.features.shape}. Every video must be (time, width), with one width."
                )
            seen[video] = path
            yield Published(video, path, found.features)
    for video, path in seen.items():  # a.npy beside a.mp4.npy
        if (bare := without_extension(video)) == without_extension(bare) and seen.get(bare, path) != path:
            raise _repeated(bare, path, seen[bare])
    if (
        first
        and not first.named
        and len(first.features) > 1
        and (len(seen) == 1 or (len(seen) <= 3 and all(map(_A_WHOLE_SPLIT.search, seen))))
    ):
        raise InputError(
            f"{first.path}: an array of shape {first.features.shape} with no ids may be one video, or a row for each "
            f"of {len(first.features):,}. Add --ids FILE, with a video's id on each line; one line if it is one video."
        )


def _repeated(video: str, path: Path, other: Path) -> InputError:
    return InputError(
        f"{path}: {video} is also in {other}. Import one kind of features at a time; "
        "if each file is one video, name its array with --key."
    )


def _shardfuls(videos: Iterator[Published], steps: int) -> Iterator[list[Published]]:
    some, size = [], 0
    for video in videos:
        some.append(video)
        size += max(len(video.features), steps) * video.features[0].nbytes
        if size >= SHARD_BYTES:
            yield some
            some, size = [], 0
    if some:
        yield some


def _without_padding(video: Published) -> Published:
    used = np.flatnonzero(video.features.any(axis=1))
    return replace(video, features=video.features[: used[-1] + 1]) if len(used) else video


def _refusing_padding(video: Published) -> Published:
    """Padding that is kept would move every step, and silence that is dropped would too. Only the user knows which."""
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
        found, rows = index.closest(whole.video), len(whole.features)
        for clip in (its := by_video[found[0]] if len(found) == 1 else []):
            assert clip.span
            if not (duration := rows / rows_per_second if rows_per_second else clip.duration):
                raise InputError(
                    f"{whole.path}: to cut {clip.video} into spans its length is needed. Add --rows-per-second, or "
                    "give the caption file a `duration` field."
                )
            start, end = (0.0, duration) if len(its) == 1 and is_all_of(clip.span, duration) else clip.span
            if start >= duration:
                outside.append(clip.id)
                continue
            first, last = (
                math.floor(max(0, start) / duration * rows + 1e-9),
                math.ceil(min(1, end / duration) * rows - 1e-9),
            )
            yield Published(with_span(whole.video, clip.span), whole.path, whole.features[first : max(last, first + 1)])
