"""The pretrained files on which a captioner builds: in a folder that the user names, else fetched into the cache."""

from pathlib import Path

from data.digests import file_digests
from data.errors import InputError
from models.registry import CAPTIONERS
from models.spec import Pretrained
from pipeline.settings.records import Settings
from pipeline.weights.download import fetch_files
from pipeline.weights.locate import weights_folder


def pretrained_of(settings: Settings) -> Pretrained | None:
    wanted = CAPTIONERS[settings.model].pretrained
    return wanted(settings.model_config) if wanted else None


def find_pretrained(settings: Settings, cache: Path) -> Path | None:
    """The folder, if all of its files are on this machine. Asks no server."""
    if not (wanted := pretrained_of(settings)):
        return None
    named = settings.extract.weights.get(settings.model)
    folder = Path(named).expanduser() if named else weights_folder(wanted.repo, cache)
    lacking = [file for file in wanted.files if not (folder / file).is_file()]
    if lacking and named:
        raise InputError(f"{folder}: holds no {lacking[0]}, which {settings.model} needs. Copy it from {wanted.repo}.")
    return None if lacking else folder


def obtain_pretrained(settings: Settings, cache: Path) -> Path | None:
    """The folder; None for a captioner that starts from nothing."""
    if (wanted := pretrained_of(settings)) and not find_pretrained(settings, cache):
        otherwise = f"or name its folder with --set extract.weights.{settings.model}=FOLDER"
        fetch_files(wanted.repo, wanted.files, weights_folder(wanted.repo, cache), otherwise)
    return find_pretrained(settings, cache)


def pretrained_digests(settings: Settings, cache: Path) -> list[str]:
    wanted, folder = pretrained_of(settings), obtain_pretrained(settings, cache)
    return sorted(file_digests([folder / file for file in wanted.files], cache).values()) if wanted and folder else []
