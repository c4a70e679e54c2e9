"""Whether the first path that `caption` is given is a run or the first of the videos."""

from collections.abc import Sequence
from pathlib import Path

from data.errors import InputError
from data.video.files import find_videos
from pipeline.captioning.card import CARD, WEIGHTS
from pipeline.runs.folder import MARKER
from pipeline.runs.model_settings import is_untrained

_SIGNS_OF_A_RUN = (MARKER, CARD, WEIGHTS, f"model/{CARD}", f"model/{WEIGHTS}")
_NEVER_VIDEOS = {".toml", ".json", ".html", ".safetensors", ".pt", ".zip", ".tar", ".gz", ".tgz"}


def run_and_videos(paths: Sequence[str]) -> tuple[Path | None, Sequence[str]]:
    """Whatever might have been meant as a run is taken for one, so that a mistake is an error and not another model."""
    first, rest = Path(paths[0]), paths[1:]
    if rest and is_untrained(paths[0]):
        return None, rest
    if not (paths[0] and first.exists()):
        raise InputError(f"{paths[0]!r}: no such file or folder. Give a finished run's folder, or videos.")
    if not rest and _holds(first, ""):
        raise InputError(f"{first}: a run's folder. Give the videos to caption after it.")
    return (first, rest) if rest and _may_be_a_run(first) else (None, paths)


def _may_be_a_run(path: Path) -> bool:
    if path.is_dir():
        return _holds(path, "") or _holds(path, "*/") or not find_videos(path)
    return path.suffix.lower() in _NEVER_VIDEOS


def _holds(folder: Path, within: str) -> bool:
    return any(any(folder.glob(f"{within}{sign}")) for sign in _SIGNS_OF_A_RUN)
