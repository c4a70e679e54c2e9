"""Remote videos on the local disk, a batch at a time. The next batch arrives while one is in use."""

import threading
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from reelcap.data.addresses import RemoteFile
from reelcap.data.digests import Hashed, state_of
from reelcap.data.errors import InputError
from reelcap.pipeline.settings.extract import GROUP_SIZE, ExtractSettings
from reelcap.pipeline.storage.readings import Reading, picture_spans, video_readings
from reelcap.pipeline.storage.remote import bucket
from reelcap.pipeline.storage.remote.known_videos import KnownVideos
from reelcap.pipeline.storage.remote.scratch import scratch_folder

BATCH_BYTES = 4 << 30
"""A batch of long videos ends at this size, before it has a group's number of them."""


@dataclass(frozen=True)
class Batch:
    """Some remote videos: the path and reading of each that arrived, and the reason for each that did not."""

    paths: dict[RemoteFile, Path]
    readings: dict[RemoteFile, Reading]
    failed: dict[RemoteFile, str]


def in_batches(files: Iterable[RemoteFile], settings: ExtractSettings, cache: Path) -> Generator[Batch, None, None]:
    """Download videos, and give them in batches. A batch's files are removed when the next is asked for."""
    batches = _divided(files, settings.group_size or GROUP_SIZE)
    if not batches:
        return
    ended = threading.Event()

    def stop_if_ended() -> None:
        if ended.is_set():
            raise InputError("The run has ended.")

    def download(file: RemoteFile, path: Path) -> Hashed:
        stop_if_ended()
        return Hashed(bucket.download(file, path, stop_if_ended), state_of(path))

    def start(number: int) -> dict[RemoteFile, tuple[Path, Future[Hashed]]]:
        """Start downloading a batch, if there is one of this number."""
        downloads = {}
        for position, file in enumerate(batches[number] if number < len(batches) else ()):
            path = scratch / f"{number}-{position}{Path(file.address.name).suffix}"
            downloads[file] = path, threads.submit(download, file, path)
        return downloads

    with scratch_folder(cache) as scratch, ThreadPoolExecutor(bucket.TRANSFERS, "download") as threads:
        try:
            ahead = start(0)
            for number in range(len(batches)):
                current = ahead
                ahead = start(number + 1)
                yield _arrived(current, settings, cache)
                for path, _ in current.values():
                    path.unlink(missing_ok=True)
        finally:
            ended.set()


def look_at(files: Iterable[RemoteFile], known: KnownVideos, cache: Path) -> None:
    """Download videos only to record their digests and lengths. One that fails is left for extraction to report."""
    settings = ExtractSettings()
    with closing(in_batches(files, settings, cache)) as batches:
        for batch in batches:
            by_path = {batch.paths[file]: reading for file, reading in batch.readings.items()}
            pictures = picture_spans(by_path, cache, settings)
            known.add(batch.readings, {file: pictures[path] for file, path in batch.paths.items() if path in pictures})


def _divided(files: Iterable[RemoteFile], most_files: int) -> list[Sequence[RemoteFile]]:
    """The files in batches of at most `most_files`, each ending once it has `BATCH_BYTES`."""
    batches: list[Sequence[RemoteFile]] = []
    batch: list[RemoteFile] = []
    size_bytes = 0
    for file in files:
        batch.append(file)
        size_bytes += file.size_bytes
        if len(batch) == most_files or size_bytes >= BATCH_BYTES:
            batches.append(batch)
            batch = []
            size_bytes = 0
    return [*batches, batch] if batch else batches


def _arrived(downloads: dict[RemoteFile, tuple[Path, Future[Hashed]]], settings: ExtractSettings, cache: Path) -> Batch:
    """Wait for a batch's downloads, and have the decoders say what kinds of video they are."""
    hashed = {}
    reasons = {}
    for path, download in downloads.values():
        try:
            hashed[path] = download.result()
        except bucket.Unavailable as error:
            reasons[path] = error.reason
    readings, unread = video_readings(hashed, cache, settings)
    reasons |= unread
    paths = {file: path for file, (path, _) in downloads.items()}
    return Batch(
        paths={file: path for file, path in paths.items() if path in readings},
        readings={file: readings[path] for file, path in paths.items() if path in readings},
        failed={file: reasons[path] for file, path in paths.items() if path in reasons},
    )
