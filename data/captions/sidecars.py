"""Captions in a file that is named after its video: NAME.txt, NAME.srt or NAME.vtt."""

import html
import io
import os
import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from data.captions.reader import Reader
from data.captions.records import Contents
from data.captions.source import read_text
from data.captions.values import split_named
from data.errors import InputError
from data.ids import VIDEO_SUFFIXES, counted_note, without_extension
from data.settings import DataSettings
from data.text.scripts import is_unspaced
from data.video.files import files_under

SUFFIXES = (".txt", ".srt", ".vtt")
"""In order of preference, where a video has several."""
_AFTER_THE_NAME = re.compile(r"\.(reelcap|[a-z]{2}(-[A-Za-z]{2,4})?)$")
_TAG = re.compile(r"(?i)</?(?:[biucvs]|font|ruby|rt|lang)(?:[ .][^<>]*)?>|<[\d:.]+>")
_HEADER = ("video", "caption", "start", "end")


def is_sidecar(path: Path) -> bool:
    """A .txt file is one only beside its video."""
    if (suffix := path.suffix.lower()) != ".txt":
        return suffix in SUFFIXES
    endings = (spelling for ending in VIDEO_SUFFIXES for spelling in (ending, ending.upper()))
    return path.stem != without_extension(path.stem) or any(os.path.lexists(path.with_suffix(one)) for one in endings)


def read_sidecar(path: Path, settings: DataSettings) -> Contents:
    reader = Reader(path, DataSettings(spans=settings.spans))
    _read(reader, path, _video_of(Path(path.name)), None)
    return reader.contents("captions of one video")


def read_folder(folder: Path, settings: DataSettings) -> Contents:
    """Where the folder also holds videos, a file beside none of them is something else, such as a README."""
    files = [path.relative_to(folder) for path in files_under(folder) if not path.stem.endswith(".reelcap.speech")]
    videos = {
        name
        for path in files
        if path.suffix.lower() in VIDEO_SUFFIXES
        for name in (str(path), str(path.with_suffix("")))
    }
    by_video: dict[str, list[Path]] = defaultdict(list)
    for path in sorted(
        (path for path in files if path.suffix.lower() in SUFFIXES), key=lambda one: SUFFIXES.index(one.suffix.lower())
    ):
        by_video[str(path.with_suffix("")) if str(path.with_suffix("")) in videos else _video_of(path)].append(path)
    beside = {video: paths for video, paths in by_video.items() if video in videos} or by_video
    if not beside:
        raise InputError(f"{folder}: a folder with no NAME.txt, NAME.srt or NAME.vtt in it. Give a caption file.")
    splits = {video: split_named(Path(video).parts[0]) if len(Path(video).parts) > 1 else None for video in beside}
    reader = Reader(folder, DataSettings(spans=settings.spans))
    for video, (path, *_) in sorted(beside.items()):
        _read(reader, folder / path, video, splits[video] if len(set(splits.values()) - {None}) > 1 else None)
    unread = [str(path) for video, paths in by_video.items() for path in paths[video in beside :]]
    for note in counted_note(f"{folder}: not read, being beside no video or a video's second file", unread):
        reader.notes[note] = None
    return reader.contents("a caption file for each video")


def _video_of(path: Path) -> str:
    name = path.with_suffix("").as_posix()
    return name if path.suffix.lower() == ".txt" else _AFTER_THE_NAME.sub("", name)


def _read(reader: Reader, path: Path, video: str, split: str | None) -> None:
    text = read_text(path)
    if path.suffix.lower() == ".txt":
        rows = [
            (number, (video, line, "", "")) for number, line in enumerate(text.split("\n"), start=1) if line.strip()
        ]
        if sum("##" not in cells[1] for _, cells in rows) > 1:
            reader.notes["Each line of a video's .txt file is taken for a caption of its own."] = None
        reader.rows(_HEADER, rows or [(1, (video, "", "", ""))], lambda at: f"{path}, line {at}", split)
    else:
        cues = [(video, *cue) for cue in _cues(path, text)] or [(video, "", "", "")]
        reader.rows(_HEADER, enumerate(cues, start=1), lambda at: f"{path}, cue {at}", split)


def _cues(path: Path, text: str) -> list[tuple[str, str, str]]:
    """Each one's text, start and end."""
    import webvtt

    form = "vtt" if text.lstrip().startswith("WEBVTT") else "srt"
    try:
        cues = webvtt.from_buffer(io.StringIO(text.lstrip()), format=form).captions if text.strip() else []
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError) as error:
        raise InputError(f"{path}: not subtitles in SRT or WebVTT ({error}).") from None
    timed, blank = len(re.findall(r"(?m)^[ \d:.,]+-->", text)), len(re.findall(r"-->.*(\n\s*\n|\s*\Z)", text))
    if timed > len(cues) + blank:
        raise InputError(
            f"{path}: only {len(cues):,} of its {timed:,} cues can be read. Check their numbers and times."
        )
    plain = ((_TAG.sub("", cue.raw_text), cue) for cue in cues)
    return [(_one_line(html.unescape(text) if form == "vtt" else text), cue.start, cue.end) for text, cue in plain]


def _one_line(text: str) -> str:
    lines = [line for line in map(str.strip, re.sub(r"\{\\[^}]*\}", "", text).split("\n")) if line]
    joints = ["" if is_unspaced(before[-2:]) and is_unspaced(after[:2]) else " " for before, after in pairwise(lines)]
    return "".join(joint + line for joint, line in zip(["", *joints], lines, strict=False))
