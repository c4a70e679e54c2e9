"""Subtitles from caption files that have times."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from data.atomic import encoded, require_folder
from data.datasets.annotations import read_annotations
from data.errors import InputError
from data.ids import counted_note, distinct_names, some
from data.settings import DataSettings
from pipeline.captioning.paths import within_common_folder
from pipeline.library.own_files import OwnFiles, kept_note
from pipeline.library.subtitles import Cue, Form, subtitles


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
    files = OwnFiles(out, overwrite)
    choices = {
        video: (place.stem, str(place.with_suffix(""))) for video, place in within_common_folder(list(cues)).items()
    }
    names = {video: f"{name}.reelcap.{form}" for video, name in distinct_names(choices, str.casefold).items()}
    kept = [names[one] for one in cues if not files.write(names[one], encoded(subtitles(sorted(cues[one]), form)))]
    notes = [
        *read.notes,
        *counted_note("Without a start and an end, left out", untimed),
        *counted_note("Several captions, of which the first is shown", several),
        *kept_note(kept),
    ]
    return len(cues) - len(kept), notes
