"""The page of a captioned library. A large one keeps its pictures in a folder beside it, so that it opens at once."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote_from_bytes

from reelcap.data.atomic import written_aside
from reelcap.data.digests import file_digest
from reelcap.data.paths import whole_path
from reelcap.pipeline.captioning.results import CORRECTABLE, Captioned
from reelcap.pipeline.library.formats import PICTURES
from reelcap.pipeline.runs.report.pages import in_base64, render
from reelcap.pipeline.runs.report.private_paths import relative_names

MOST_PICTURES_INSIDE = 300
_NAME_LENGTH = 20
_CARDS_SCRIPT = Path(__file__).with_name("templates") / "library.js"


def library_page(
    parts: Sequence[Captioned], failed: Mapping[str, str], notes: Sequence[str], credit: Mapping[str, str], out: Path
) -> str:
    """The text of library.html. If it needs pictures beside it, they are written into `out`."""
    videos = {video: number for number, video in enumerate(dict.fromkeys(part.video for part in parts))}
    names = relative_names(map(str, videos))
    clips = [  # as lists, in the order in which library.js unpacks them, since that keeps a large page small
        [
            videos[part.video],
            round(part.start_seconds, 3),
            round(part.end_seconds, 3),
            part.caption,
            part.speech or "",
            part.match,
            [column for column in CORRECTABLE if column in part.edits],
            picture,
            [candidate.text for candidate in part.candidates[1:]],
            part.own_cells,
        ]
        for part, picture in zip(parts, _pictures([part.filmstrip for part in parts], out), strict=True)
    ]
    return render(
        "library.html.j2",
        _CARDS_SCRIPT,
        title="1 video" if len(videos) == 1 else f"{len(videos):,} videos",
        seconds=sum(part.end_seconds - part.start_seconds for part in parts),
        notes=notes,
        failed=failed,
        credit=credit,
        library={
            "videos": [{"video": names[str(video)], "link": _link(video, whole_path(out))} for video in videos],
            "clips": clips,
        },
        has_match=any(part.match is not None for part in parts),
        has_corrections=any(part.corrected for part in parts),
    )


def _link(video: Path, out: Path) -> str:
    """A link from the page to a video. It is relative, so that it still holds when the two move together."""
    return f"./{quote_from_bytes(os.fsencode(os.path.relpath(whole_path(video), out)))}"


def _pictures(filmstrips: Sequence[bytes], out: Path) -> list[str]:
    """The address of each filmstrip: the picture itself in a small library, and a file in `out` in a large one."""
    if len(filmstrips) <= MOST_PICTURES_INSIDE:
        _keep_only_pictures({}, out)
        return [f"data:image/jpeg;base64,{in_base64(jpeg)}" for jpeg in filmstrips]
    names = [_picture_name(hashlib.sha256(jpeg).hexdigest()) for jpeg in filmstrips]
    _keep_only_pictures(dict(zip(names, filmstrips, strict=True)), out)
    return names


def _keep_only_pictures(pictures: Mapping[str, bytes], out: Path) -> None:
    """Write the pictures that `out` lacks, and delete Reelcap's others, which it knows by their digests as names."""
    present = {path.relative_to(out).as_posix() for path in out.glob(f"{PICTURES}/*/*.jpg")}
    for name in pictures.keys() - present:
        with written_aside(out / name, durable=False) as aside:
            aside.write_bytes(pictures[name])
    for name in present - pictures.keys():
        if name == _picture_name(file_digest(out / name) or ""):
            (out / name).unlink()
            with suppress(OSError):
                for folder in Path(name).parents[:-1]:
                    (out / folder).rmdir()


def _picture_name(digest: str) -> str:
    return f"{PICTURES}/{digest[:2]}/{digest[2:_NAME_LENGTH]}.jpg"
