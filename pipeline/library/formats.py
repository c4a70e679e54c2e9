"""The formats in which a library can be written, and the names of its files. `--help` reads this, so keep it light."""

from dataclasses import dataclass
from typing import Literal

ExtraFormat = Literal["csv", "jsonl", "txt"]
"""What `--write` offers."""
SubtitleFormat = Literal["srt", "vtt"]

TABLE = "captions.csv"
JSON_TABLE = "captions.json"
PAGE = "library.html"
PICTURES = "library-pictures"
HISTORY = "corrections.jsonl"
MARK = ".reelcap."
"""Stands before the extension of subtitles and pictures, so that they never have the name of a person's own."""


@dataclass(frozen=True)
class OutputFormat:
    shared_file: str = ""
    """The name of the one file that holds all the videos, if the format has one."""
    sidecar_ending: str = ""
    """What follows a video's name, if the format has a file for each video."""
    bytes_a_clip: float = 200
    """A rough size, for the check of the disk."""


FORMATS = {
    "csv": OutputFormat(shared_file=TABLE),
    "jsonl": OutputFormat(shared_file="captions.jsonl"),
    "json": OutputFormat(shared_file=JSON_TABLE),
    "html": OutputFormat(shared_file=PAGE),
    "txt": OutputFormat(sidecar_ending=".txt"),
    "srt": OutputFormat(sidecar_ending=f"{MARK}srt"),
    "vtt": OutputFormat(sidecar_ending=f"{MARK}vtt"),
    "png": OutputFormat(sidecar_ending=f"{MARK}png", bytes_a_clip=130_200),
}
SHARED_FILES = {name: spec.shared_file for name, spec in FORMATS.items() if spec.shared_file}
