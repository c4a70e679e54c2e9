"""Captions in a file that is named after its video: NAME.txt, NAME.srt or NAME.vtt."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from reelcap.data.captions.caption_file import read_text
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents
from reelcap.data.captions.subtitle_names import Sidecar, in_one_language, sidecar_of
from reelcap.data.captions.subtitles import cues_of, is_telemetry
from reelcap.data.captions.times import TIMES_BEFORE
from reelcap.data.captions.values import MAX_CAPTION_CHARACTERS, one_line, split_named
from reelcap.data.errors import InputError
from reelcap.data.ids import VIDEO_SUFFIXES, counted_note, some, without_extension
from reelcap.data.settings import DataSettings
from reelcap.data.video.files import list_folder

SUFFIXES = (".txt", ".srt", ".vtt")
"""In order of preference, where a video has several."""
_HEADER = ("video", "caption", "start", "end")
_FORM = "captions of one video"
_ENDS_A_SENTENCE = re.compile(r"[.!?。！？][\"'”’)]?$")
_SEVERAL_SENTENCES = re.compile(r"\w{3}[.!?] +[A-Z]|[。！？].")
_HEADING = re.compile(r"#+ |[*-] |\*\*|[A-Z]\w*( \w+)?: |.*[:：]\**$")
"""Or a point of a list."""


def is_sidecar(path: Path) -> bool:
    """A .txt file is one only beside its video."""
    if (suffix := path.suffix.lower()) != ".txt":
        return suffix in SUFFIXES
    return path.stem != without_extension(path.stem) or _has_video(path.parent, path.stem)


def read_sidecars(paths: Sequence[Path], settings: DataSettings) -> dict[Path, Contents]:
    """Files that are named one by one, as by a shell's `*.srt`."""
    named = [sidecar_of(path, path.stem, lambda name, at=path.parent: _has_video(at, name)) for path in paths]  # type: ignore[misc]
    usable, notes = _usable(named, settings)
    best: dict[object, Sidecar] = {}
    for one in sorted(usable, key=_preference(usable, settings)):
        best.setdefault((one.path.parent, one.video, one.path.suffix.lower()), one)
    chosen, files = set(best.values()), {}
    notes += counted_note(
        "Not read, being a video's second file", [one.path.name for one in usable if one not in chosen]
    )
    for sidecar in best.values():
        reader = Reader(sidecar.path, DataSettings(spans=settings.spans))
        _read(reader, sidecar, None)
        contents = reader.contents(_FORM)
        files[sidecar.path] = replace(contents, notes=contents.notes + notes)
    return files


def read_folder(folder: Path, settings: DataSettings) -> Contents:
    """Where the folder also holds videos, a file beside none of them is something else, such as a README."""
    files = {path: path.relative_to(folder) for path in sorted(list_folder(folder).files)}
    videos = {
        name.as_posix()
        for place in files.values()
        if place.suffix.lower() in VIDEO_SUFFIXES
        for name in (place, place.with_suffix(""))
    }
    found = [
        sidecar_of(path, place.with_suffix("").as_posix(), videos.__contains__)
        for path, place in files.items()
        if path.suffix.lower() in SUFFIXES and not path.stem.endswith(".reelcap.speech")
    ]
    if not (beside := [one for one in found if one.video in videos] or found):
        suffixes = {path.suffix.lower() for path in files}
        hint = " Name each Parquet table." * (".parquet" in suffixes) + " Unpack each archive." * (".tar" in suffixes)
        raise InputError(f"{folder}: a folder with no NAME.txt, NAME.srt or NAME.vtt in it. Give a caption file.{hint}")
    usable, notes = _usable(beside, settings)

    by_video = defaultdict[str, list[Sidecar]](list)
    for one in sorted(usable, key=_preference(usable, settings)):
        by_video[one.video].append(one)
    splits = {video: split_named(video.partition("/")[0]) if "/" in video else None for video in by_video}
    reader = Reader(folder, DataSettings(spans=settings.spans))
    for video, (first, *_) in sorted(by_video.items()):
        _read(reader, first, splits[video] if len(set(splits.values()) - {None}) > 1 else None)
    unread = {*found} - {*beside} | {one for its in by_video.values() for one in its[1:]}
    what = f"{folder}: not read, being beside no video or a video's second file"
    reader.notes |= dict.fromkeys(notes + counted_note(what, sorted(str(files[one.path]) for one in unread)))
    return reader.contents("a caption file for each video")


def _preference(usable: Sequence[Sidecar], settings: DataSettings) -> Callable[[Sidecar], tuple]:
    """Subtitles that name no language come first only if every video has such, so that all are in one."""
    bare = {one.video for one in usable if not (one.language or one.is_last_resort)}
    by_language = bool(settings.language) or any(one.video not in bare for one in usable)

    def rank(one: Sidecar) -> tuple:
        form = SUFFIXES.index(one.path.suffix.lower())
        return one.is_last_resort, form > 0, bool(one.language) != by_language, form, one.marks

    return rank


def _has_video(folder: Path, name: str) -> bool:
    endings = (spelling for ending in VIDEO_SUFFIXES for spelling in (ending, ending.upper()))
    return any(os.path.lexists(f"{folder}/{name}{ending}") for ending in endings)


def _usable(sidecars: Sequence[Sidecar], settings: DataSettings) -> tuple[list[Sidecar], list[str]]:
    """Those that hold captions, in one language; and notes on the others."""
    chosen, notes = in_one_language(sidecars, settings.language)
    readings = {one: None for one in chosen if one.path.suffix.lower() != ".txt" and is_telemetry(one.path)}
    if chosen and len(readings) == len(chosen):
        names = some(str(one.path) for one in readings)
        raise InputError(f"{names}: a camera's or a drone's telemetry, and no captions. Give a caption file.")
    notes += counted_note("A camera's or a drone's telemetry, not read", [one.path.name for one in readings])
    return [one for one in chosen if one not in readings], notes


def _read(reader: Reader, sidecar: Sidecar, split: str | None) -> None:
    path, video, text = sidecar.path, sidecar.video, read_text(sidecar.path)
    if path.suffix.lower() != ".txt":
        cues = [(video, *cue) for cue in cues_of(path, text)] or [(video, "", "", "")]
        reader.rows(_HEADER, enumerate(cues, start=1), lambda at: f"{path}, cue {at}", split)
        return
    lines = [(number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip()]
    if _has_paragraphs(text):
        reader.notes["A video's .txt file of several paragraphs is taken for one caption."] = None
        caption = one_line(text)
        lines = [(1, _within_limit(caption))]
        if len(caption) > MAX_CAPTION_CHARACTERS:
            reader.notes[f"Paragraphs beyond {MAX_CAPTION_CHARACTERS:,} characters are cut at a sentence's end."] = None
    elif sum(not TIMES_BEFORE.match(line) for _, line in lines) > 1:
        reader.notes["Each line of a video's .txt file is taken for a caption of its own."] = None
    rows = [(number, (video, line, "", "")) for number, line in lines or [(1, "")]]
    reader.rows(_HEADER, rows, lambda at: f"{path}, line {at}", split)


def _has_paragraphs(text: str) -> bool:
    """As against a caption a line, with some empty lines among them."""
    blocks = [[line.strip() for line in block.split("\n")] for block in re.split(r"\n\s*\n", text.strip())]
    lines = [line for block in blocks for line in block]
    if len(blocks) == 1 or any(map(TIMES_BEFORE.match, lines)):
        return False
    if any(map(_HEADING.match, lines)) or _share(_SEVERAL_SENTENCES, lines) > 0.5:
        return True
    if not (followed := [line for block in blocks for line in block[:-1]]):
        return _share(_ENDS_A_SENTENCE, lines) >= 0.5
    return _share(_ENDS_A_SENTENCE, followed) < 0.5 and _share(_ENDS_A_SENTENCE, [one[-1] for one in blocks]) == 1


def _share(pattern: re.Pattern[str], lines: Sequence[str]) -> float:
    return sum(bool(pattern.search(line)) for line in lines) / len(lines)


def _within_limit(text: str) -> str:
    whole = re.match(r".*[.!?](?= )|.*[。！？]", text[:MAX_CAPTION_CHARACTERS])
    return whole[0] if whole and len(text) > MAX_CAPTION_CHARACTERS else text[:MAX_CAPTION_CHARACTERS]
