"""Subtitles from caption files that have times."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote_to_bytes

from reelcap.data.atomic import encoded, require_folder
from reelcap.data.datasets.annotations import read_annotations
from reelcap.data.datasets.entries import ClipEntry
from reelcap.data.errors import InputError
from reelcap.data.ids import counted_note, distinct_names, some
from reelcap.data.paths import whole_path
from reelcap.data.settings import DataSettings
from reelcap.data.spans import Cue
from reelcap.pipeline.library.formats import SubtitleFormat
from reelcap.pipeline.library.listed import require_made_from
from reelcap.pipeline.library.opening import open_library
from reelcap.pipeline.library.paths import places_within, sidecar_names
from reelcap.pipeline.library.record import KnownVideo, VideoRecord
from reelcap.pipeline.library.subtitles import subtitles
from reelcap.pipeline.storage.output_folder import output_folder


def write_subtitles(
    captions: Sequence[Path], settings: DataSettings, out: Path, form: SubtitleFormat, overwrite: bool
) -> tuple[int, list[str]]:
    """How many files were written, and notes."""
    require_folder(out)
    read, cues, untimed, several = read_annotations(captions, settings), defaultdict[Path, list[Cue]](list), [], []
    files: dict[str, Path] = {}
    for clip, entry in read.entries.items():
        if not (texts := list(filter(None, entry.captions))):
            continue
        if entry.span and entry.span[1] < math.inf:
            video = files.get(entry.whole_video) or files.setdefault(entry.whole_video, _video_file(entry))
            cues[video].append((max(0.0, entry.span[0]), entry.span[1], texts[0]))
            several += [clip] * (len(texts) > 1)
        else:
            untimed.append(clip)
    if not cues:
        raise InputError(f"{some(map(str, captions))}: no caption has a start and an end. Caption with --scenes.")
    with output_folder(out, "subtitles", overwrite, may_replace=["caption"]) as folder:
        record, _ = open_library(folder)
        targets = _targets(list(cues), out, record)
        paths = {video: (out / f"{name}.reelcap.{form}", source) for video, (name, source) in targets.items()}
        for path, source in paths.values():
            require_made_from(source, path, record, folder)
        for video, (path, source) in paths.items():
            if folder.write_or_keep(path, encoded(subtitles(sorted(cues[video]), form))):
                record.set_sources(path, [source])
        record.save()
    notes = [
        *read.notes,
        *counted_note("Without a start and an end, left out", untimed),
        *counted_note("Several captions, of which the first is shown", several),
        *folder.notes,
    ]
    return len(cues) - len(folder.kept), notes


def _video_file(entry: ClipEntry) -> Path:
    """From the working directory, or from the caption file's folder. It need not exist."""
    names = [name.replace("\\", "/") for name in ([entry.source] if entry.source else entry.video_names)]
    spellings = [*names, *(os.fsdecode(unquote_to_bytes(name)) for name in names)]  # of a name that is not UTF-8
    found = (
        path for name in spellings for folder in (Path(), entry.folder or Path()) if (path := folder / name).is_file()
    )
    return next(found, Path(f"{entry.whole_video}.mp4".replace("\\", "/")))


def _targets(videos: Sequence[Path], out: Path, record: VideoRecord) -> dict[Path, tuple[str, KnownVideo]]:
    """Each video's name and source: those of the subtitles that `out` already has of it, if it has any.

    A video that is not found is taken for the only one there whose path ends as its own does.
    """
    earlier = defaultdict[tuple[str, ...], dict[str, KnownVideo]](dict)
    for file, sources in record.files.items():
        name, mark, form = file.rpartition(".reelcap.")
        if mark and form in ("srt", "vtt"):
            (source,) = sources
            for parts in {Path(source.path).parts, Path(source.path).with_suffix("").parts}:
                for start in range(len(parts)):
                    earlier[parts[start:]][name] = source
    places = places_within(videos, out)
    names = distinct_names(
        {video: (str(place.with_suffix("")), str(place)) for video, place in places.items()}, str.casefold
    )
    names |= {video: name for video, name in sidecar_names(places).items() if video.exists()}
    targets = {}
    for video, name in names.items():
        found = earlier.get((whole_path(video) if video.exists() else video.with_suffix("")).parts, {})
        targets[video] = next(iter(found.items())) if len(found) == 1 else (name, KnownVideo(str(whole_path(video))))
    return targets
