"""The list of a library's clips, which its folder keeps for `reelcap search` and for the next run."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from data.atomic import write_text
from data.checksums import RECORD_ERRORS
from data.errors import InputError
from data.paths import whole_path
from pipeline.backends.backend import Candidate
from pipeline.library.paths import Library
from pipeline.library.results import Captioned, VideoCaptions

INDEX, VERSION = ".reelcap-library.json", 1


class Matches(NamedTuple):
    weights: str
    """The digest of SigLIP's."""
    values: Mapping[str, float]
    """By `match_key`."""


NO_MATCHES = Matches("", {})


class Index(NamedTuple):
    videos: list[VideoCaptions]
    """With the model's captions, and whole paths."""
    places: list[str]
    """Each one's path within the folder that was named."""
    timed: bool
    matches: Matches


def write_index(out: Path, videos: Sequence[VideoCaptions], library: Library, timed: bool, matches: Matches) -> None:
    records = [
        {
            "path": str(whole_path(video.video)),
            "place": str(library.places[video.video]),
            "digest": video.digest,
            "key": video.key,
            "clips": [[part.start_seconds, part.end_seconds, part.caption, part.speech] for part in video.parts],
        }
        for video in videos
        if video.parts
    ]
    write_text(out / INDEX, json.dumps({"version": VERSION, "timed": timed, "videos": records, "matches": matches}))


def read_index(out: Path) -> Index | None:
    """None if there is none, or it is damaged: the next run writes it again."""
    try:
        if (record := json.loads((out / INDEX).read_bytes()))["version"] > VERSION:
            raise InputError(f"{out}: written by a newer Reelcap. Upgrade, or give another folder.")
        videos = record["videos"]
        return Index(
            list(map(_video, videos)), [one["place"] for one in videos], record["timed"], Matches(*record["matches"])
        )
    except (OSError, *RECORD_ERRORS):
        return None


def _video(record: dict) -> VideoCaptions:
    path = Path(record["path"])
    parts = [Captioned(path, start, end, [Candidate(text)], speech=said) for start, end, text, said in record["clips"]]
    return VideoCaptions(path, parts, digest=record["digest"], key=record["key"])
