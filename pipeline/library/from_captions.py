"""Subtitles from caption files that have times."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from data.atomic import encoded, require_folder
from data.datasets.annotations import read_annotations
from data.errors import InputError
from data.ids import counted_note, some, without_extension
from data.paths import whole_path
from data.settings import DataSettings
from pipeline.library.paths import places_within, sidecar_names
from pipeline.library.subtitles import Cue, Form, subtitles
from pipeline.output_folder import OutputFolder, output_folder


def write_subtitles(
    captions: Sequence[Path], settings: DataSettings, out: Path, form: Form, overwrite: bool
) -> tuple[int, list[str]]:
    """How many files were written, and notes."""
    require_folder(out)
    read, cues, untimed, several = read_annotations(captions, settings), defaultdict[Path, list[Cue]](list), [], []
    for clip, entry in read.entries.items():
        if not (texts := list(filter(None, entry.captions))):
            continue
        if entry.span and entry.span[1] < math.inf:
            video = Path(f"{entry.whole_video}.mp4".replace("\\", "/"))  # it need not exist
            cues[video].append((max(0.0, entry.span[0]), entry.span[1], texts[0]))
            several += [clip] * (len(texts) > 1)
        else:
            untimed.append(clip)
    if not cues:
        raise InputError(f"{some(map(str, captions))}: no caption has a start and an end. Caption with --scenes.")
    with output_folder(out, "subtitles", overwrite, may_replace=["caption"]) as folder:
        targets = _targets(list(cues), out, folder)
        files = {video: (out / f"{name}.reelcap.{form}", sources) for video, (name, sources) in targets.items()}
        for path, sources in files.values():
            if folder.is_of_another_video(path, sources):
                folder.require_replaceable([path], sources)
        for video, (path, sources) in files.items():
            folder.write_or_keep(path, encoded(subtitles(sorted(cues[video]), form)), sources)
    notes = [
        *read.notes,
        *counted_note("Without a start and an end, left out", untimed),
        *counted_note("Several captions, of which the first is shown", several),
        *folder.notes,
    ]
    return len(cues) - len(folder.kept), notes


def _targets(videos: Sequence[Path], out: Path, folder: OutputFolder) -> dict[Path, tuple[str, Sequence[str]]]:
    """Each video's name and sources: those of the subtitles that `out` already has of it, if it has any."""
    earlier = defaultdict[tuple[str, ...], dict[str, Sequence[str]]](dict)  # by every ending of a video's path
    for written in folder.written:
        name, mark, form = written.file.rpartition(".reelcap.")
        if mark and form in ("srt", "vtt") and written.sources:
            for parts in {Path(path).parts for path in (written.sources[0], without_extension(written.sources[0]))}:
                for start in range(len(parts)):
                    earlier[parts[start:]][name] = written.sources
    targets = {}
    for video, name in sidecar_names(places_within(videos, out)).items():
        whole = whole_path(video).with_suffix("")
        found = earlier.get(whole.parts) or earlier.get(video.with_suffix("").parts, {})
        targets[video] = next(iter(found.items())) if len(found) == 1 else (name, [str(whole)])
    return targets
