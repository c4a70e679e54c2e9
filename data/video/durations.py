"""How long videos are, by a scan in the decoding processes. Each is scanned once."""

import json
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from data.atomic import written_aside
from data.checksums import RECORD_ERRORS, verified, with_checksum
from data.video.decoders import decode_all
from data.video.messages import Done, Request

FOLDER = "durations/v1"
_STALL_SECONDS = 60.0


def video_durations(digests: Mapping[Path, str], cache: Path, workers: int) -> dict[Path, float]:
    """In seconds. A file that cannot be read is left out, for extraction to say why."""
    known: dict[str, float] = {}
    for digest in set(digests.values()):
        with suppress(OSError, *RECORD_ERRORS):
            known[digest] = verified(json.loads((cache / FOLDER / digest).read_bytes()))["seconds"]
    new = list({digest: path for path, digest in digests.items() if digest not in known}.items())
    requests = [Request(path.absolute(), cutting=()) for _, path in new]
    with closing(decode_all(requests, workers, _STALL_SECONDS)) as messages:
        for position, message in filter(None, messages):
            if isinstance(message, Done):
                known[digest := new[position][0]] = message.duration_seconds
                with suppress(OSError), written_aside(cache / FOLDER / digest, durable=False) as aside:
                    aside.write_text(json.dumps(with_checksum({"seconds": message.duration_seconds})))
    return {path: known[digest] for path, digest in digests.items() if digest in known}
