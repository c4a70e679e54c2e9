"""Remote videos on the local disk, a batch at a time. The next batch arrives while one is in use."""

import shutil
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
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
_NAME_LENGTH = 50
"""How many characters a copy keeps of the end of its name. A key may be longer than a file's name can be."""


@dataclass(frozen=True)
class Batch:
    """Some remote videos: the path and reading of each that arrived, and the reason for each that did not."""

    paths: dict[RemoteFile, Path]
    readings: dict[RemoteFile, Reading]
    failed: dict[RemoteFile, str]


def in_batches(files: Iterable[RemoteFile], settings: ExtractSettings, cache: Path) -> Generator[Batch, None, None]:
    """Download videos, and give them in batches. A batch's files are removed when the next is asked for."""
    batches = _divided(files, min(settings.group_size or GROUP_SIZE, GROUP_SIZE))
    if not batches:
        return
    ended = threading.Event()

    def stop_if_ended() -> None:
        if ended.is_set():
            raise InputError("The run has ended.")

    with scratch_folder(cache) as scratch, ThreadPoolExecutor(1, "download") as thread:

        def start(number: int) -> Future[Batch]:
            return thread.submit(_fetch, batches[number], scratch / str(number), settings, cache, stop_if_ended)

        try:
            ahead = start(0)
            for number in range(len(batches)):
                batch = ahead.result()
                if number + 1 < len(batches):
                    ahead = start(number + 1)
                yield batch
                shutil.rmtree(scratch / str(number))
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


def _fetch(
    files: Sequence[RemoteFile], folder: Path, settings: ExtractSettings, cache: Path, tick: Callable[[], None]
) -> Batch:
    """Download videos into a new folder, and have the decoders say what kinds they are. `tick` may raise to stop it."""
    folder.mkdir()
    paths = {file: folder / f"{position}-{file.address.name[-_NAME_LENGTH:]}" for position, file in enumerate(files)}
    hashed = {}
    reasons = {}

    def download(file: RemoteFile) -> None:
        tick()
        path = paths[file]
        try:
            hashed[path] = Hashed(bucket.download(file, path, tick), state_of(path))
        except bucket.Unavailable as error:
            reasons[path] = error.reason

    bucket.each(download, files)
    readings, unread = video_readings(hashed, cache, settings)
    reasons |= unread
    return Batch(
        paths={file: path for file, path in paths.items() if path in readings},
        readings={file: readings[path] for file, path in paths.items() if path in readings},
        failed={file: reasons[path] for file, path in paths.items() if path in reasons},
    )
