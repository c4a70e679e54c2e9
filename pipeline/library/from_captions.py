"""Subtitles from caption files that have times."""

import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args
from urllib.parse import unquote_to_bytes

from reelcap.data.atomic import encoded, require_folder
from reelcap.data.datasets.annotations import read_annotations
from reelcap.data.datasets.entries import ClipEntry
from reelcap.data.errors import InputError
from reelcap.data.ids import counted_note, distinct_names, some
from reelcap.data.paths import whole_path
from reelcap.data.settings import DataSettings
from reelcap.data.spans import Cue
from reelcap.pipeline.library.formats import FORMATS, MARK, SubtitleFormat
from reelcap.pipeline.library.listed import require_made_from
from reelcap.pipeline.library.opening import open_library
from reelcap.pipeline.library.paths import places_within, sidecar_names
from reelcap.pipeline.library.record import KnownVideo, VideoRecord
from reelcap.pipeline.library.subtitles import subtitles
from reelcap.pipeline.storage.output_folder import output_folder


def write_subtitles(
    captions: Sequence[Path], settings: DataSettings, out: Path, format_name: SubtitleFormat, overwrite: bool
) -> tuple[int, list[str]]:
    """Write subtitles for each video that has timed captions. It gives how many files were written, and notes."""
    require_folder(out)
    annotations = read_annotations(captions, settings)
    cues, notes = _cues_by_video(annotations.entries)
    if not cues:
        raise InputError(f"{some(map(str, captions))}: no caption has a start and an end. Caption with --scenes.")
    ending = FORMATS[format_name].sidecar_ending
    with output_folder(out, "subtitles", overwrite, may_replace=["caption"]) as folder:
        record, _ = open_library(folder)
        targets = _targets(list(cues), out, record)
        for name, source in targets.values():
            require_made_from(source, out / f"{name}{ending}", record, folder)
        for video, (name, source) in targets.items():
            path = out / f"{name}{ending}"
            if folder.write_or_keep(path, encoded(subtitles(sorted(cues[video]), format_name))):
                record.set_sources(path, [source])
        record.save()
    return len(cues) - len(folder.kept), [*annotations.notes, *notes, *folder.notes]


def _cues_by_video(entries: Mapping[str, ClipEntry]) -> tuple[dict[Path, list[Cue]], list[str]]:
    """A cue for the first caption of each clip that has times, by its video's file, and notes on what is left out."""
    cues = defaultdict(list)
    files: dict[str, Path] = {}
    untimed = []
    with_several = []
    for clip, entry in entries.items():
        texts = list(filter(None, entry.captions))
        if not texts:
            continue
        if not (entry.span and entry.span[1] < math.inf):
            untimed.append(clip)
            continue
        if entry.whole_video not in files:
            files[entry.whole_video] = _video_file(entry)
        cues[files[entry.whole_video]].append((max(0.0, entry.span[0]), entry.span[1], texts[0]))
        if len(texts) > 1:
            with_several.append(clip)
    notes = counted_note("Without a start and an end, left out", untimed)
    notes += counted_note("Several captions, of which the first is shown", with_several)
    return cues, notes


def _video_file(entry: ClipEntry) -> Path:
    """A clip's video, looked for from the working directory and from the caption file's folder. It need not exist."""
    names = [entry.source] if entry.source else entry.video_names
    names = [name.replace("\\", "/") for name in names]
    names += [os.fsdecode(unquote_to_bytes(name)) for name in names]  # a name that is not UTF-8 is written with escapes
    for name in names:
        for folder in (Path(), entry.folder or Path()):
            if (folder / name).is_file():
                return folder / name
    return Path(f"{entry.whole_video}.mp4".replace("\\", "/"))


def _targets(videos: Sequence[Path], out: Path, record: VideoRecord) -> dict[Path, tuple[str, KnownVideo]]:
    """For each video, the name of its subtitles and the video to record as their source.

    If `out` has subtitles of it already, both are theirs. A video that is not found is taken for the only one there
    whose path ends as its own does.
    """
    places = places_within(videos, out)
    choices = {video: (str(place.with_suffix("")), str(place)) for video, place in places.items()}
    names = distinct_names(choices, str.casefold)
    names |= {video: name for video, name in sidecar_names(places).items() if video.exists()}
    earlier = _subtitles_by_path_ending(record)
    targets = {}
    for video, name in names.items():
        path = whole_path(video) if video.exists() else video.with_suffix("")
        matching = list(earlier.get(path.parts, {}).items())
        targets[video] = matching[0] if len(matching) == 1 else (name, KnownVideo(str(whole_path(video))))
    return targets


def _subtitles_by_path_ending(record: VideoRecord) -> dict[tuple[str, ...], dict[str, KnownVideo]]:
    """The name and video of the folder's subtitles, under each ending of that video's path, with or without suffix."""
    by_ending: dict[tuple[str, ...], dict[str, KnownVideo]] = defaultdict(dict)
    for file, sources in record.files.items():
        name, mark, format_name = file.rpartition(MARK)
        if mark and format_name in get_args(SubtitleFormat):
            (source,) = sources
            for parts in {Path(source.path).parts, Path(source.path).with_suffix("").parts}:
                for start in range(len(parts)):
                    by_ending[parts[start:]][name] = source
    return by_ending
