"""How long videos are, by a scan in the decoding processes. Each is scanned once."""

from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from data.checksums import RECORD_ERRORS, read_verified, write_if_possible
from data.video.decoders import decode_all
from data.video.messages import Done, Request

FOLDER = "durations/v1"
_STALL_SECONDS = 60.0


def video_durations(digests: Mapping[Path, str], cache: Path, workers: int) -> dict[Path, float]:
    """In seconds. A file that cannot be read is left out, for extraction to say why."""
    known: dict[str, float] = {}
    for digest in set(digests.values()):
        with suppress(OSError, *RECORD_ERRORS):
            known[digest] = read_verified(cache / FOLDER / digest)["seconds"]
    new = list({digest: path for path, digest in digests.items() if digest not in known}.items())
    requests = [Request(path.absolute(), cutting=()) for _, path in new]
    with closing(decode_all(requests, workers, _STALL_SECONDS)) as messages:
        for position, message in filter(None, messages):
            if isinstance(message, Done):
                known[digest := new[position][0]] = message.duration_seconds
                write_if_possible(cache / FOLDER / digest, {"seconds": message.duration_seconds})
    return {path: known[digest] for path, digest in digests.items() if digest in known}
