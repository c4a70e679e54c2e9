"""Captions in a file that is named after its video: NAME.txt, NAME.srt or NAME.vtt."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from reelcap.data.captions.caption_file import read_text
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents
from reelcap.data.captions.subtitle_names import CaptionSidecar, in_one_language, sidecar_of
from reelcap.data.captions.subtitles import cues_of, is_telemetry
from reelcap.data.captions.times import TIMES_BEFORE
from reelcap.data.captions.values import MAX_CAPTION_CHARACTERS, cut_to_limit, one_line, split_named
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
"""A heading, or a point of a list."""


def is_sidecar(path: Path) -> bool:
    """Whether a file holds one video's captions. A .txt file does only if it is a.mp4.txt, or is beside a.mp4."""
    suffix = path.suffix.lower()
    if suffix != ".txt":
        return suffix in SUFFIXES
    return path.stem != without_extension(path.stem) or _has_video(path.parent, path.stem)


def read_sidecars(paths: Sequence[Path], settings: DataSettings) -> dict[Path, Contents]:
    """Read files that were named one by one, as by a shell's `*.srt`: for each video, the best of each format."""
    sidecars = [sidecar_of(path, path.stem, partial(_has_video, path.parent)) for path in paths]
    usable, notes = _usable(sidecars, settings)
    best: dict[object, CaptionSidecar] = {}
    for sidecar in _best_first(usable, settings):
        best.setdefault((sidecar.path.parent, sidecar.video, sidecar.path.suffix.lower()), sidecar)
    chosen = set(best.values())
    unread = [sidecar.path.name for sidecar in usable if sidecar not in chosen]
    notes += counted_note("Not read, being a video's second file", unread)
    files = {}
    for sidecar in best.values():
        reader = Reader(sidecar.path, DataSettings(spans=settings.spans))
        _read(reader, sidecar, split=None)
        contents = reader.contents(_FORM)
        files[sidecar.path] = replace(contents, notes=contents.notes + notes)
    return files


def read_folder(folder: Path, settings: DataSettings) -> Contents:
    """Read the best caption file of each video under a folder. Subfolders such as train/ and test/ are splits."""
    sidecars, strays = _sidecars_under(folder)
    usable, notes = _usable(sidecars, settings)
    best: dict[str, CaptionSidecar] = {}
    for sidecar in _best_first(usable, settings):
        best.setdefault(sidecar.video, sidecar)

    splits = {video: split_named(video.partition("/")[0]) for video in best if "/" in video}
    if len(set(splits.values()) - {None}) < 2:
        splits = {}
    reader = Reader(folder, DataSettings(spans=settings.spans))
    for video in sorted(best):
        _read(reader, best[video], splits.get(video))

    unread = strays + [sidecar for sidecar in usable if sidecar != best[sidecar.video]]
    names = sorted(str(sidecar.path.relative_to(folder)) for sidecar in unread)
    notes += counted_note(f"{folder}: not read, being beside no video or a video's second file", names)
    for note in notes:
        reader.note(note)
    return reader.contents("a caption file for each video")


def _sidecars_under(folder: Path) -> tuple[list[CaptionSidecar], list[CaptionSidecar]]:
    """The caption files under a folder, and the strays that are taken for something else, such as a README.

    If any file is beside its video, the strays are those that are beside none.
    """
    relative = {path: path.relative_to(folder) for path in sorted(list_folder(folder).files)}
    videos = set()
    for path in relative.values():
        if path.suffix.lower() in VIDEO_SUFFIXES:
            videos |= {path.as_posix(), path.with_suffix("").as_posix()}
    sidecars = [
        sidecar_of(path, relative[path].with_suffix("").as_posix(), videos.__contains__)
        for path in relative
        if path.suffix.lower() in SUFFIXES and not path.stem.endswith(".reelcap.speech")
    ]
    if not sidecars:
        suffixes = {path.suffix.lower() for path in relative}
        message = f"{folder}: a folder with no NAME.txt, NAME.srt or NAME.vtt in it. Give a caption file."
        if ".parquet" in suffixes:
            message += " Name each Parquet table."
        if ".tar" in suffixes:
            message += " Unpack each archive."
        raise InputError(message)
    if beside_videos := [sidecar for sidecar in sidecars if sidecar.video in videos]:
        return beside_videos, [sidecar for sidecar in sidecars if sidecar.video not in videos]
    return sidecars, []


def _best_first(sidecars: Sequence[CaptionSidecar], settings: DataSettings) -> list[CaptionSidecar]:
    """Caption files in order of preference.

    Subtitles that name no language come before the others only if every video has such, so that all are in one.
    """
    unlabelled = {sidecar.video for sidecar in sidecars if not (sidecar.language or sidecar.is_last_resort)}
    wants_language = bool(settings.language) or any(sidecar.video not in unlabelled for sidecar in sidecars)

    def rank(sidecar: CaptionSidecar) -> tuple:
        suffix = sidecar.path.suffix.lower()
        is_subtitles = suffix != ".txt"
        is_other_naming = bool(sidecar.language) != wants_language
        return sidecar.is_last_resort, is_subtitles, is_other_naming, SUFFIXES.index(suffix), sidecar.marks

    return sorted(sidecars, key=rank)


def _has_video(folder: Path, name: str) -> bool:
    endings = (spelling for ending in VIDEO_SUFFIXES for spelling in (ending, ending.upper()))
    return any(os.path.lexists(f"{folder}/{name}{ending}") for ending in endings)


def _usable(sidecars: Sequence[CaptionSidecar], settings: DataSettings) -> tuple[list[CaptionSidecar], list[str]]:
    """The files that are in the chosen language and are not a camera's telemetry; and notes on the others."""
    chosen, notes = in_one_language(sidecars, settings.language)
    usable = []
    telemetry = []
    for sidecar in chosen:
        if sidecar.path.suffix.lower() != ".txt" and is_telemetry(sidecar.path):
            telemetry.append(sidecar.path)
        else:
            usable.append(sidecar)
    if telemetry and not usable:
        names = some(map(str, telemetry))
        raise InputError(f"{names}: a camera's or a drone's telemetry, and no captions. Give a caption file.")
    notes += counted_note("A camera's or a drone's telemetry, not read", [path.name for path in telemetry])
    return usable, notes


def _read(reader: Reader, sidecar: CaptionSidecar, split: str | None) -> None:
    """Give the reader the captions of one video's file. A file that has none gives one empty caption."""
    path = sidecar.path
    text = read_text(path)
    if path.suffix.lower() == ".txt":
        lines = _captions_of_text(text, reader.note) or [(1, "")]
        rows = [(number, (sidecar.video, line, "", "")) for number, line in lines]
        reader.rows(_HEADER, rows, lambda number: f"{path}, line {number}", split)
    else:
        cues = cues_of(path, text) or [("", "", "")]
        rows = [(number, (sidecar.video, *cue)) for number, cue in enumerate(cues, start=1)]
        reader.rows(_HEADER, rows, lambda number: f"{path}, cue {number}", split)


def _captions_of_text(text: str, note: Callable[[str], None]) -> list[tuple[int, str]]:
    """The captions of a video's .txt file, with their line numbers: one a line, or all its paragraphs as one."""
    if _has_paragraphs(text):
        note("A video's .txt file of several paragraphs is taken for one caption.")
        caption = one_line(text)
        if len(caption) > MAX_CAPTION_CHARACTERS:
            note(f"Paragraphs beyond {MAX_CAPTION_CHARACTERS:,} characters are cut at a sentence's end.")
            caption = cut_to_limit(caption)
        return [(1, caption)]
    lines = [(number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip()]
    if sum(not TIMES_BEFORE.match(line) for _, line in lines) > 1:
        note("Each line of a video's .txt file is taken for a caption of its own.")
    return lines


def _has_paragraphs(text: str) -> bool:
    """Whether a text is prose in paragraphs, and not a caption a line with some empty lines among them."""
    blocks = [[line.strip() for line in block.split("\n")] for block in re.split(r"\n\s*\n", text.strip())]
    lines = [line for block in blocks for line in block]
    if len(blocks) == 1 or any(map(TIMES_BEFORE.match, lines)):
        return False
    if any(map(_HEADING.match, lines)) or _share_with(_SEVERAL_SENTENCES, lines) > 0.5:
        return True
    inner_lines = [line for block in blocks for line in block[:-1]]
    if not inner_lines:
        return _share_with(_ENDS_A_SENTENCE, lines) >= 0.5
    # In wrapped prose, sentences end where blocks do, and seldom where the other lines do.
    last_lines = [block[-1] for block in blocks]
    return _share_with(_ENDS_A_SENTENCE, inner_lines) < 0.5 and _share_with(_ENDS_A_SENTENCE, last_lines) == 1


def _share_with(pattern: re.Pattern[str], lines: Sequence[str]) -> float:
    return sum(bool(pattern.search(line)) for line in lines) / len(lines)
